"""The threads that train: quick forests after each stroke, scored when all is quiet, and the full model."""

import logging
import shlex
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gpuforest.backends import select_backend
from gpuforest.backends.base import Backend
from gpuforest.core.errors import DeviceError, InputError
from gpuforest.core.families import DEFAULT_FAMILIES, Families
from gpuforest.core.frame import Frame
from gpuforest.core.provenance import MODEL
from gpuforest.core.writer import Writer
from gpuforest.data.depth.units import readings_of
from gpuforest.data.layouts.order import in_frame_order
from gpuforest.data.opening import open_dataset
from gpuforest.models.evaluation.metrics import Report
from gpuforest.models.methods.forest import RandomForest
from gpuforest.paint.catalogue import Catalogue
from gpuforest.paint.models import Example, Prediction, QuickForests, frames_to_learn, spread, values_in
from gpuforest.paint.project import MODEL_NAME, Project

_QUIET_S = 0.6  # after a stroke, before work that the next one might have to wait for
_MOST_SURVEYED = 64  # frames
_GOLDEN_TURN = 0.618034

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Learnt:
    """What is known at one moment. The score and the suggestion outlast a stroke until they are redone."""

    revision: int = -1  # the project's, when the model began to train
    model: RandomForest | None = None  # None until two classes are painted
    score: Report | None = None
    least_sure: str | None = None  # of the frames that are not painted
    is_settled: bool = False  # the score and the suggestion are this model's
    problem: str | None = None


class Learner:
    """Strokes that come during a training are all taken up by the next, so painting never waits."""

    def __init__(
        self,
        project: Project,
        catalogue: Catalogue,
        editing: AbstractContextManager[object],
        families: Families,
        device: tuple[str | Backend, int | None],
        on_change: Callable[[], None],
    ) -> None:
        """`editing` is held by whoever changes the project. `device` is its name and the threads."""
        self.learnt = Learnt()
        self._project = project
        self._catalogue = catalogue
        self._editing = editing
        self._families = families
        self._device = device
        self._on_change = on_change
        self._woken = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="gpuforest learner", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @cached_property
    def forests(self) -> QuickForests:
        return QuickForests(self._families, select_backend(*self._device))

    def wake(self) -> None:
        """To be called when the masks or the strip's frames have changed."""
        self._woken.set()

    def close(self) -> None:
        self._is_closed = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(2)

    def predict(self, frame: Frame) -> tuple[int, Prediction | None]:
        """The newest model's revision and answer."""
        learnt = self.learnt
        return learnt.revision, self.forests.predict(learnt.model, frame) if learnt.model else None

    def _publish(self, **changes: object) -> None:
        self.learnt = replace(self.learnt, **changes)  # type: ignore[arg-type]
        self._on_change()

    def _run(self) -> None:
        examples: list[Example] = []
        while not self._is_closed:
            self._woken.clear()
            revision = self._project.revision
            try:
                if revision != self.learnt.revision:
                    examples = self._retrain()
                if self._woken.wait(_QUIET_S) or any(self._woken.is_set() for _ in self._review(examples)):
                    continue
            except Exception as error:  # painting goes on, and the next stroke tries again
                if self._is_closed:
                    return
                if not isinstance(error, InputError | DeviceError | OSError):
                    _log.exception("Training failed")
                examples = []
                self.learnt = Learnt(revision, is_settled=True, problem=str(error) or type(error).__name__)
                self._on_change()
            self._woken.wait()

    def _retrain(self) -> list[Example]:
        examples = []
        with self._editing:
            revision = self._project.revision
            for name in frames_to_learn(self._project.painted):
                frame = self._project.frame(name)
                examples.append(Example(frame, self._project.painting(name, frame.shape)))
        can_learn = len(values_in(examples)) > 1
        if not can_learn and self.learnt.revision < 0:
            self.forests.warm_up()
        model = self.forests.fit(examples) if can_learn else None
        self._publish(revision=revision, model=model, is_settled=False, problem=None)
        return examples

    def _review(self, examples: list[Example]) -> Iterator[None]:
        """Works out the score and the suggestion in short steps, between which it can be broken off."""
        model = self.learnt.model
        if model is None:
            self._publish(score=None, least_sure=None, is_settled=True)
            return
        score = None
        for score in self.forests.held_out(examples):  # noqa: B007
            yield
        self._publish(score=score)
        painted = self._project.painted
        unpainted = in_frame_order(self._catalogue.names - painted.keys())
        doubts = {}
        # Each newly painted frame moves the sample along, so that in time all of a long source is looked at.
        for name in spread(unpainted, _MOST_SURVEYED, len(painted) * _GOLDEN_TURN % 1):
            with suppress(InputError, OSError):  # the page tells of a bad frame when that is opened
                frame = self._catalogue.frame(name)
                doubt = self.forests.predict(model, frame).doubt
                doubts[name] = float(doubt.sum()) / max(int(readings_of(frame).sum()), 1)
            yield
        self._publish(least_sure=max(doubts, key=doubts.__getitem__, default=None), is_settled=True)


class FullModel:
    """The model that `gpuforest train` would make of the project, trained on a thread of its own."""

    def __init__(
        self, project: Project, families: Families, camera: str, on_change: Callable[[], None]
    ) -> None:
        """`camera` names the source that the model is likely to label next."""
        self.status: dict[str, Any] = {"stage": "none"}  # as the page is given it
        self._project = project
        self._families = families
        self._camera = camera
        self._on_change = on_change

    def start(self, backend: Callable[[], Backend]) -> None:
        if sum(map(bool, self._project.class_pixels.values())) < 2:
            raise InputError("paint at least two classes first")
        if self.status["stage"] != "training":
            self.status = {"stage": "training"}
            threading.Thread(target=self._run, args=[backend], name="gpuforest full", daemon=True).start()

    def _run(self, backend: Callable[[], Backend]) -> None:
        try:
            self.status = {"stage": "done"} | self._train(backend())
        except Exception as error:  # the page tells of it, and painting goes on
            is_exiting = not threading.main_thread().is_alive()
            if not (is_exiting or isinstance(error, InputError | DeviceError | OSError)):
                _log.exception("Training failed")
            self.status = {"stage": "failed", "problem": str(error) or type(error).__name__}
        self._on_change()

    def _train(self, backend: Backend) -> dict[str, Any]:
        started = time.monotonic()
        folder = self._project.folder.absolute()
        path = folder / MODEL_NAME
        n_frames = len(self._project.painted)
        model = RandomForest(features=self._families, device=backend).fit(open_dataset(folder))
        try:
            Writer().check(path, MODEL)
        except InputError as error:
            raise InputError(f"{path} cannot be replaced by the new model; move it away") from error
        model.save(path)
        features = [] if self._families == DEFAULT_FAMILIES else ["--features", ",".join(self._families)]
        return {
            "path": str(path),
            "frames": n_frames,
            "seconds": time.monotonic() - started,
            "label": shlex.join(["gpuforest", "label", str(path), self._camera, "--view"]),
            "train": shlex.join(["gpuforest", "train", str(folder), "-o", str(path), *features]),
        }
