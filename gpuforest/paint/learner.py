"""The thread that trains a quick forest after each stroke, and scores it when all is quiet."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from gpuforest.backends import select_backend
from gpuforest.backends.base import Backend
from gpuforest.core.errors import DeviceError, InputError
from gpuforest.core.frame import Frame
from gpuforest.data.depth.units import readings_of
from gpuforest.data.layouts.order import in_frame_order
from gpuforest.features.backbones import keep_maps_of
from gpuforest.models.methods.forest import RandomForest
from gpuforest.paint.catalogue import Catalogue
from gpuforest.paint.features import Features
from gpuforest.paint.models import Prediction, QuickForests, frames_to_learn, predict, spread, values_in
from gpuforest.paint.project import Project
from gpuforest.paint.scoring import Score, held_out_score

_QUIET_S = 0.6  # after a stroke, before work that the next one might have to wait for
_MOST_SURVEYED = 64  # frames
_SPARE_MAPS = 200  # frames that a recording has still to give, or that a camera shows meanwhile
_GOLDEN_TURN = 0.618034

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Learnt:
    """What is known at one moment. The score and the suggestion outlast a stroke until they are redone."""

    revision: int = -1  # the project's, when the model began to train
    model: RandomForest | None = None  # None until two classes are painted
    score: Score | None = None
    least_sure: str | None = None  # of the frames that are not painted
    is_surveyed: bool = False  # the suggestion is this model's
    is_settled: bool = False  # and so is the score
    problem: str | None = None


class Learner:
    """Strokes that come during a training are all taken up by the next, so painting never waits."""

    def __init__(
        self,
        project: Project,
        catalogue: Catalogue,
        features: Callable[[], Features],
        device: tuple[str | Backend, int | None],
        on_change: Callable[[], None],
    ) -> None:
        """`device` is its name and the threads."""
        self.learnt = Learnt()
        self._project = project
        self._catalogue = catalogue
        self._features = features
        self._device = device
        self._on_change = on_change
        self._woken = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="gpuforest learner", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @cached_property
    def backend(self) -> Backend:
        return select_backend(*self._device)

    @property
    def _forests(self) -> QuickForests:
        return QuickForests(self._features(), self.backend)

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
        return learnt.revision, predict(learnt.model, frame) if learnt.model else None

    def _publish(self, **changes: object) -> None:
        self.learnt = replace(self.learnt, **changes)  # type: ignore[arg-type]
        self._on_change()

    def _run(self) -> None:
        while not self._is_closed:
            self._woken.clear()
            revision = self._project.revision
            try:
                if revision != self.learnt.revision:
                    self._retrain()
                if self._woken.wait(_QUIET_S) or any(self._woken.is_set() for _ in self._review()):
                    continue
            except Exception as error:  # painting goes on, and the next stroke tries again
                if self._is_closed:
                    return
                if not isinstance(error, InputError | DeviceError | OSError):
                    _log.exception("Training failed")
                problem = str(error) or type(error).__name__
                self.learnt = Learnt(revision, is_surveyed=True, is_settled=True, problem=problem)
                self._on_change()
            self._woken.wait()

    def _examples(self, is_own: bool) -> list[Frame]:
        """Frames with their masks, or with the user's own paint alone."""
        examples = []
        with self._project.editing:
            masks = self._project.masks
            pixels = {name: mask.own_pixels if is_own else mask.pixels for name, mask in masks.items()}
            for name in frames_to_learn(pixels, {name: mask.revision for name, mask in masks.items()}):
                frame = self._project.frame(name)
                painting = self._project.painting(name, frame.shape)
                examples.append(replace(frame, mask=painting.own if is_own else painting.values))
        return examples

    def _retrain(self) -> None:
        with self._project.editing:
            revision = self._project.revision
            examples = self._examples(is_own=False)
            forests = self._forests
        keep_maps_of(len(self._catalogue.names) + _SPARE_MAPS)
        can_learn = len(values_in(examples)) > 1
        if not can_learn and self.learnt.revision < 0:
            forests.warm_up()
        model = forests.fit(examples) if can_learn else None
        self._publish(revision=revision, model=model, is_surveyed=False, is_settled=False, problem=None)

    def _review(self) -> Iterator[None]:
        """Works out the suggestion and the score in short steps, between which it can be broken off."""
        model = self.learnt.model
        if model is None:
            self._publish(score=None, least_sure=None, is_surveyed=True, is_settled=True)
            return
        painted = self._project.painted
        unpainted = in_frame_order(self._catalogue.names - painted.keys())
        doubts = {}
        # Each newly painted frame moves the sample along, so that in time all of a long source is looked at.
        for name in spread(unpainted, _MOST_SURVEYED, len(painted) * _GOLDEN_TURN % 1):
            with suppress(InputError, OSError):  # the page tells of a bad frame when that is opened
                frame = self._catalogue.frame(name)
                doubt = predict(model, frame).doubt
                doubts[name] = float(doubt.sum()) / max(int(readings_of(frame).sum()), 1)
            yield
        self._publish(least_sure=max(doubts, key=doubts.__getitem__, default=None), is_surveyed=True)
        score = yield from held_out_score(self._forests, self._examples(is_own=True))
        self._publish(score=score, is_settled=True)
