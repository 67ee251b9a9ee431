"""One open project with its source and its learner: all that the page can see and change."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.backends import check_device, select_backend
from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEFAULT_FAMILIES, Families, check_families
from gpuforest.core.frame import Frame
from gpuforest.data.depth.units import median_reading, unit_of, warn_if_implausible
from gpuforest.paint import edits, tools
from gpuforest.paint.catalogue import Catalogue, import_masks
from gpuforest.paint.editor import Editor, History
from gpuforest.paint.learner import FullModel, Learner
from gpuforest.paint.models import FEWEST_TO_SCORE, require_images
from gpuforest.paint.palette import FIRST_CLASSES
from gpuforest.paint.project import Painting, Project, check_place, is_project, open_project
from gpuforest.paint.sources import Folder, Stream, open_for_painting

Document = dict[str, Any]

_REMEMBERED_EDITS = 10_000
_HEAD_START_S = 3.0  # the longest that background work waits for a page


class Workspace:
    """Get one from `open_workspace`. Any thread may call its methods."""

    def __init__(
        self, project: Project, families: Families, camera: str, device: str, threads: int | None
    ) -> None:
        self.revision = 0  # goes up whenever `state` may have changed
        self.on_change: Callable[[], None] = lambda: None
        self.project = project
        self.device = device
        self.editing = threading.Lock()
        self.catalogue = Catalogue(project, self._frames_changed)
        self.full_model = FullModel(project, families, camera, self._changed)
        self._editor = Editor(project, self.catalogue.frame)
        self._answers: dict[str, Document] = {}  # by the edit's id
        # Only "auto" cannot be refused, so any other device is opened now, to fail before the page does.
        chosen = device if device == "auto" else select_backend(device, threads)
        self.learner = Learner(
            project, self.catalogue, self.editing, families, (chosen, threads), self._changed
        )
        self.background = [self.learner.start]  # what `begin` has still to start

    def begin(self) -> None:
        """Starts the work that would have held up the page's first picture. It may be called again."""
        with suppress(IndexError):
            while True:
                self.background.pop()()

    def _changed(self) -> None:
        self.revision += 1
        self.on_change()

    def _frames_changed(self) -> None:
        if not self.catalogue.n_expected:
            self.learner.wake()
        self._changed()

    def apply(self, edit: edits.Edit) -> Document:
        """Makes the edit and saves it. The answer has the project's revision, and any frame or class."""
        with self.editing:
            if edit.id not in self._answers:
                before = self.project.revision
                try:
                    self._answers[edit.id] = self._make(edit) | {"revision": self.project.revision}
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
            case edits.Stroke():
                covered = tools.brush(self.catalogue.frame(edit.frame).shape, edit.points, edit.radius)
                editor.paint(edit.tab, edit.frame, covered, edit.value)
            case edits.Fill():
                covered = tools.fill(self.catalogue.frame(edit.frame), edit.point, edit.reach)
                if not covered.any():
                    raise InputError("there is no depth there to fill")
                editor.paint(edit.tab, edit.frame, covered, edit.value)
            case edits.WholeFrame(kind="clear"):
                editor.paint(
                    edit.tab, edit.frame, np.ones(self.catalogue.frame(edit.frame).shape, bool), None
                )
            case edits.WholeFrame(kind="accept"):
                _, prediction = self.learner.predict(self.catalogue.frame(edit.frame))
                if prediction is None:
                    raise InputError("there is no prediction yet; paint two classes first")
                editor.accept(edit.tab, edit.frame, prediction.labels)
            case edits.AddClass():
                return {"value": editor.add_class(edit.tab, edit.name).value}
            case edits.ChangeClass():
                editor.change_class(edit.tab, edit.value, edit.name, edit.colour)
            case edits.RemoveClass():
                editor.remove_class(edit.tab, edit.value)
            case edits.Command(kind="undo"):
                return {"frame": editor.undo(edit.tab)}
            case edits.Command(kind="redo"):
                return {"frame": editor.redo(edit.tab)}
            case edits.Command(kind="capture"):
                return {"frame": self._capture()}
            case edits.Command(kind="train"):
                self.full_model.start(lambda: self.learner.forests.backend)
        return {}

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
        pixels = project.class_pixels
        history = self._editor.histories.get(tab) or History()
        is_current = learnt.revision == project.revision
        masks = {
            name: {"classes": [*mask.pixels], "revision": mask.revision}
            for name, mask in project.masks.items()
        }
        return {
            "revision": revision,
            "project": {"name": project.folder.resolve().name, "key": project.key},
            "classes": [each._asdict() | {"pixels": pixels.get(each.value, 0)} for each in project.classes],
            "frames": {
                "count": len(self.catalogue.names),
                "expected": self.catalogue.n_expected,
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
                "isSettled": is_current and learnt.is_settled,
                "leastSure": None if learnt.least_sure in project.painted else learnt.least_sure,
                "score": learnt.score and learnt.score.to_dict(),
                "framesToScore": FEWEST_TO_SCORE - sum(not m.is_accepted for m in project.painted.values()),
                "problem": learnt.problem,
            },
            "fullModel": self.full_model.status,
        }


@contextmanager
def open_workspace(
    source: str,
    folder: Path,
    *,
    features: str | Sequence[str] | None = None,
    every: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> Iterator[Workspace]:
    """Opens the project in `folder`, or makes it once the source has proved readable.

    Args:
        source: What `open_source` takes. The project's own folder opens it with no other frames.
        folder: The project.
        features: What the trees see. By default depth and shape, or the images of frames with no depth.
        every: Offer every n-th frame. By default all of a folder's, and about 200 of a recording's.
        device: Where the models are trained.
        threads: How many the CPU uses.
        options: Those of `open_source` and `open_dataset`.
    """
    check_device(device, threads)
    asked = None if features is None else check_families("features", features)
    every = None if every is None else checks.whole_number("every", every, 1, 2**31)
    path = Path(source) if source != "-" and Path(source).exists() else None
    check_place(folder, path)
    with ExitStack() as stack:
        opened = open_for_painting(source, asked, every, **options)
        if isinstance(opened, Stream):
            stack.callback(opened.close)
        first = opened.first
        if first.depth is None:
            families = asked or tuple(first.images)
            camera = "FOLDER"
        else:
            families = asked or DEFAULT_FAMILIES
            is_camera = isinstance(opened, Stream) and opened.is_live and source != "-"
            camera = source if is_camera else "realsense"
            warn_if_implausible(median_reading(first.depth) * unit_of(first), source)
        require_images(first, families)
        project = stack.enter_context(open_project(folder))
        project.check_can_hold(first)
        workspace = Workspace(project, families, camera, device, threads)
        stack.enter_context(closing(workspace.learner))
        catalogue = workspace.catalogue
        with workspace.editing:
            if not isinstance(opened, Folder):
                catalogue.follow(opened)
            elif not (path and is_project(path) and path.samefile(folder)):
                import_masks(opened.masked, catalogue.offer(opened.offers), catalogue, project)
            if not project.classes and not project.files:
                project.save_classes(FIRST_CLASSES)
        if isinstance(opened, Stream):
            workspace.background.append(opened.read_on)
        timer = threading.Timer(_HEAD_START_S, workspace.begin)
        timer.start()
        stack.callback(timer.cancel)
        yield workspace
