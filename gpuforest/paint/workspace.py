"""One open project with its source and its learner: all that the page can see and change."""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from gpuforest.backends import select_backend
from gpuforest.core.errors import InputError
from gpuforest.core.families import Families, check_families
from gpuforest.core.frame import Frame
from gpuforest.data.depth.units import readings_of
from gpuforest.paint import edits, features, tools
from gpuforest.paint.catalogue import Catalogue, NotYetError, Setup
from gpuforest.paint.editor import Editor, History
from gpuforest.paint.full_model import FullModel
from gpuforest.paint.learner import Learner
from gpuforest.paint.masks import Painting
from gpuforest.paint.palette import free_colours
from gpuforest.paint.project import Project
from gpuforest.paint.scoring import FEWEST_TO_SCORE

Document = dict[str, Any]

_REMEMBERED_EDITS = 10_000
_SPARE_COLOURS = 16  # for classes that the page adds while it cannot ask


def in_words(error: OSError) -> str:
    return f"{os.fsdecode(error.filename or '')}: {error.strerror}"


class Workspace:
    """Get one from `open_workspace`. Any thread may call its methods."""

    def __init__(self, project: Project, setup: Setup, camera: str, device: str, threads: int | None) -> None:
        self.revision = 0  # goes up whenever `state` may have changed
        self.on_change: Callable[[], None] = lambda: None
        self.project = project
        self.device = device
        self.catalogue = Catalogue(project, setup, self._frames_changed)
        self.full_model = FullModel(project, self.sees, camera, self._changed)
        self._run = secrets.token_hex(4)  # by which the page tells one run's edits from another's
        self._editor = Editor(project, self.catalogue.frame)
        self._answers: dict[str, Document] = {}  # by the edit's id
        # Only "auto" cannot be refused, so any other device is opened now, to fail before the page does.
        chosen = device if device == "auto" else select_backend(device, threads)
        self.learner = Learner(project, self.catalogue, self.sees, (chosen, threads), self._changed)
        self.background = [self.learner.start]  # what `begin` has still to start

    def begin(self) -> None:
        """Starts the work that would have held up the page's first picture. It may be called again."""
        with suppress(IndexError):
            while True:
                self.background.pop()()

    def sees(self) -> features.Features:
        record = self.project.record
        return features.features_for(self.catalogue.images, record.features, record.backbone)

    def choose_features(self, families: Families) -> None:
        obstacles = features.obstacles(self.catalogue.images)
        for family in families:
            if obstacle := obstacles.get(family, features.absence_of(family)):
                raise InputError(f"the model cannot see {family}: {obstacle}")
        self.project.save_features(families)

    def _changed(self) -> None:
        self.revision += 1
        self.on_change()

    def _frames_changed(self) -> None:
        if not self.catalogue.is_reading:
            self.learner.wake()
        self._changed()

    def apply(self, edit: edits.Edit) -> Document:
        """Makes the edit and saves it. The answer has the project's revision, and any frame or note."""
        with self.project.editing:
            if edit.id not in self._answers:
                before = self.project.revision
                try:
                    self._answers[edit.id] = self._make(edit) | {"revision": self.project.revision}
                except NotYetError:
                    self.begin()
                    raise
                except InputError:
                    self.project.require_writable()  # if that is the cause, the page must keep the edit
                    raise
                finally:
                    if self.project.revision != before:
                        self.learner.wake()
                    self._changed()
                if len(self._answers) > _REMEMBERED_EDITS:
                    del self._answers[next(iter(self._answers))]
            return self._answers[edit.id]

    def _make(self, edit: edits.Edit) -> Document:
        editor = self._editor
        match edit:
            case edits.Stroke() | edits.Fill():
                return self._paint(edit, self.catalogue.find(edit.frame, edit.digest))
            case edits.WholeFrame(kind="clear"):
                name = self.catalogue.find(edit.frame, edit.digest)
                editor.paint(edit.tab, name, np.ones(self.catalogue.frame(name).shape, bool), None)
            case edits.WholeFrame(kind="accept"):
                self._accept(edit.tab, self.catalogue.find(edit.frame, edit.digest))
            case edits.AddClass():
                editor.add_class(edit.tab, edit.id, edit.name, edit.colour)
                return {"value": editor.value_of(edit.id)}
            case edits.ChangeClass():
                editor.change_class(edit.tab, editor.value_of(edit.value), edit.name, edit.colour)
            case edits.RemoveClass():
                editor.remove_class(edit.tab, editor.value_of(edit.value))
            case edits.ChooseFeatures():
                self.choose_features(check_families("features", edit.features))
            case edits.Command(kind="undo" | "redo"):
                names = editor.replay(edit.tab, is_forward=edit.kind == "redo")
                if names is None:
                    return {"note": "that step had changed nothing"}
                return {"frame": names[0] if len(names) == 1 else None}
            case edits.Command(kind="capture"):
                return {"frame": self._capture()}
            case edits.Command(kind="train"):
                self.full_model.start(lambda: self.learner.backend)
        return {}

    def _paint(self, edit: edits.Stroke | edits.Fill, name: str) -> Document:
        frame = self.catalogue.frame(name)
        points, radius = (edit.points, edit.radius) if isinstance(edit, edits.Stroke) else ([edit.point], 0)
        touched = tools.brush(frame.shape, points, radius)
        if not touched.any():  # a click beside the frame
            return {}
        covered = touched if isinstance(edit, edits.Stroke) else tools.fill(frame, edit.point, edit.reach)
        value = None if edit.value is None else self._editor.value_of(edit.value)
        self._editor.paint(edit.tab, name, covered, value)
        if value is None or (touched & readings_of(frame)).any():
            return {}
        return {"note": "the camera measured no depth there, so nothing was painted"}

    def _accept(self, tab: str, name: str) -> None:
        revision, prediction = self.learner.predict(self.catalogue.frame(name))
        if revision < 0:
            raise NotYetError("waiting for the model, whose prediction was accepted")
        if prediction is None:
            raise InputError("there is no prediction yet; paint two classes first")
        self._editor.accept(tab, name, prediction.labels)

    def live_frame(self) -> Frame:
        if self.catalogue.newest is None:
            raise InputError("the source is not a camera")
        return self.catalogue.newest

    def _capture(self) -> str:
        """The frame is saved at once, since no source could give it again."""
        frame = self.live_frame()
        name = self.catalogue.name_for_capture()
        self.project.save(name, frame, Painting.blank(frame.shape))
        return name

    def painting(self, name: str) -> tuple[int, Painting]:
        """The project's revision, and a frame's mask as of then or later."""
        return self.project.revision, self.project.painting(name, self.catalogue.frame(name).shape)

    def state(self, tab: str) -> Document:
        """All that the page shows, but for the pictures and the names of the frames."""
        revision = self.revision
        project = self.project
        learnt = self.learner.learnt
        history = self._editor.histories.get(tab) or History()
        is_current = learnt.revision == project.revision
        masks = {
            name: {"classes": [*mask.pixels], "revision": mask.revision}
            for name, mask in project.masks.items()
        }
        return {
            "revision": revision,
            "run": self._run,
            "project": self._project_state(),
            "classes": self._classes_state(),
            "spareColours": [*islice(free_colours(each.colour for each in project.classes), _SPARE_COLOURS)],
            "features": {
                "chosen": self.sees().features,
                "obstacles": features.obstacles(self.catalogue.images),
            },
            "frames": {
                "count": len(self.catalogue.names),
                "expected": self.catalogue.n_expected,
                "isReading": self.catalogue.is_reading,
                "isLive": self.catalogue.newest is not None,
                "problem": self.catalogue.problem,
            },
            "masks": masks,
            "canUndo": bool(history.done),
            "canRedo": bool(history.undone),
            "model": {
                "revision": learnt.revision,
                "exists": learnt.model is not None,
                "isCurrent": is_current,
                "isSurveyed": is_current and learnt.is_surveyed,
                "isSettled": is_current and learnt.is_settled,
                "leastSure": None if learnt.least_sure in project.painted else learnt.least_sure,
                "score": learnt.score,
                "framesToScore": FEWEST_TO_SCORE
                - sum(bool(each.own_pixels) for each in project.masks.values()),
                "problem": learnt.problem,
            },
            "fullModel": self.full_model.status,
        }

    def _project_state(self) -> Document:
        problem = None
        try:
            self.project.locate()
        except OSError as error:
            problem = in_words(error)
        return {"name": self.project.folder.resolve().name, "key": self.project.key, "problem": problem}

    def _classes_state(self) -> list[Document]:
        """A class's key is how edits name it. For one that the page added, it never changes to the value."""
        classes = self.project.classes
        pixels = self.project.class_pixels
        keys = {value: key for key, value in self.project.record.added.items()}
        return [
            each._asdict() | {"key": keys.get(each.value, each.value), "pixels": pixels.get(each.value, 0)}
            for each in classes
        ]
