"""Opening a source and a project together, as a workspace."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from gpuforest.backends import check_device
from gpuforest.core import checks
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import Families, check_families, image_of
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.intrinsics import assumed_camera
from gpuforest.data.cameras.rectification import gravity_for, roll_degrees
from gpuforest.data.depth.units import median_reading, unit_of, warn_if_implausible
from gpuforest.features.backbones import Backbone, located
from gpuforest.paint.catalogue import Setup, digest_of
from gpuforest.paint.features import absence_of
from gpuforest.paint.importing import import_masks
from gpuforest.paint.palette import FIRST_CLASSES
from gpuforest.paint.project import Project, check_place, is_project, open_project
from gpuforest.paint.record import read_record
from gpuforest.paint.sources import Folder, Stream, images_in, open_for_painting
from gpuforest.paint.workspace import Workspace

_HEAD_START_S = 3.0  # the longest that background work waits for a page


@contextmanager
def open_workspace(
    source: str,
    folder: Path,
    *,
    features: str | Sequence[str] | None = None,
    backbone: str | None = None,
    every: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> Iterator[Workspace]:
    """Opens the project in `folder`, or makes it once the source has proved readable.

    Args:
        source: What `open_source` takes. The project's own folder opens it with no other frames.
        folder: The project.
        features: What the trees see. By default the project's last choice, or all that the frames have.
        backbone: The name or folder of a pretrained family's network. The project remembers it.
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
        _check_first(first, asked or (), source)
        if first.depth is not None and not (first.camera or is_project(folder)):
            assumed_camera(first.shape)  # which says what it guesses, or that it cannot
        Backbone.find(asked or (), backbone or read_record(folder).backbone)  # to fail before the page does
        project = stack.enter_context(open_project(folder))
        project.check_can_hold(first)
        if backbone:
            project.remember(backbone=located(backbone))
        is_live = isinstance(opened, Stream) and opened.is_live
        setup = _setup(project, source, source if is_live else str(digest_of(first)), opened)
        camera = source if is_live and source != "-" else "FOLDER" if first.depth is None else "realsense"
        workspace = Workspace(project, setup, camera, device, threads)
        stack.enter_context(closing(workspace.learner))
        catalogue = workspace.catalogue
        if not isinstance(opened, Folder):
            catalogue.follow(opened)
            workspace.background.append(opened.read_on)
        elif not (path and is_project(path) and path.samefile(folder)):
            import_masks(opened.masked, catalogue.offer(opened.offers), catalogue, project)
            catalogue.remember_copies()
        if not project.classes and not project.files:
            project.save_classes(FIRST_CLASSES)
        if asked:
            workspace.choose_features(asked)
        timer = threading.Timer(_HEAD_START_S, workspace.begin)
        timer.start()
        stack.callback(timer.cancel)
        yield workspace


def _check_first(frame: Frame, asked: Families, source: str) -> None:
    if frame.depth is not None:
        warn_if_implausible(median_reading(frame.depth) * unit_of(frame), source)
    for family in asked:
        if image_of(family) not in images_in(frame):
            raise InputError(f"`features` asks for {family}, but {absence_of(family)}")


def _setup(project: Project, source: str, key: str, opened: Folder | Stream) -> Setup:
    """The project remembers it by the source's `key`, so that all the source's frames are read alike."""
    record = project.record
    first = opened.first
    if first.gravity is not None or key not in record.turns:
        gravity = opened.gravity() if first.gravity is None else first.gravity
        project.remember(turns=record.turns | {key: roll_degrees(gravity)})
    if first.camera is None and first.depth is not None:
        project.remember(guessed=tuple(sorted({*record.guessed, key})))
        if camera := project.adopted(first).camera:
            message = f"{source} gives no focal length, so it takes the project's, {camera.fx:g} px"
            warnings.warn(f"{message}; if it is of another camera, give `focal`", InputWarning, stacklevel=2)
    return Setup(gravity_for(project.record.turns[key]), bool(first.camera) and key in record.guessed)
