"""Showing labelled frames in Rerun, or saving them as a recording that it can open later."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from gpuforest.body.parts import BONES
from gpuforest.body.pose.drawing import LEAST_CONFIDENCE
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.provenance import Kind
from gpuforest.core.writer import GrowingFile, Writer
from gpuforest.models.labelling.objects.drawing import colour_of
from gpuforest.models.labelling.objects.finder import Objects
from gpuforest.streams.answers import Joints, LabelledFrame

_MOST_POINTS = 40_000  # a frame; more would only slow the viewer
IMAGE = "world/camera/image"
_WHITE = 255, 255, 255


@contextmanager
def _relayed(file: GrowingFile) -> Iterator[str]:
    """A path for Rerun to write to, whose bytes reach `file`. If Rerun itself met a full disk, it could hang.

    Rerun must have closed the path by the end of the block.
    """
    if sys.platform == "win32":  # its pipes have no such paths
        yield str(file.path)
        return
    outlet, inlet = os.pipe()
    errors: list[OSError] = []

    def relay() -> None:
        with open(outlet, "rb", buffering=0) as pipe:
            while piece := pipe.read(1 << 20):
                try:
                    if not errors:
                        file.append(piece)
                except OSError as error:
                    errors.append(error)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield f"/dev/fd/{inlet}"
    finally:
        os.close(inlet)
        thread.join()
    if errors:
        raise errors[0]


class Recording:
    """What every viewer shares: the window, the file, depth and skeletons. Use it in a `with` block."""

    def __init__(self, writer: Writer, view_file: Path | None = None, view: bool = True) -> None:
        self._rr = import_extra("rerun", "view", "viewing")
        if view and sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
            raise InputError("there is no screen for `view`; save a recording with `view_file='FILE.rrd'`")
        if view_file is not None and view_file.suffix.lower() != ".rrd":
            raise InputError(f"{view_file} is not the name of a Rerun recording; end it with .rrd")
        self._file = writer.growing(view_file, Kind("recording")) if view_file else None
        self._window = view
        self._n_frames = 0
        self._stream: Any = None
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def _open(self, image: str, scenes: dict[str, list[str]]) -> None:
        """Open the window and file, with views of the depth, of one more image, and of 3D scenes by name.

        Call it at the first frame, so that a failed start keeps an old recording.
        """
        rr = self._rr
        views = rr.blueprint
        stream = rr.RecordingStream("gpuforest")
        sinks = []
        if self._window:
            try:
                stream.spawn(connect=False, hide_welcome_screen=True)
            except RuntimeError as error:
                raise InputError(
                    f"Rerun's viewer did not start ({error}); use `view_file='FILE.rrd'`"
                ) from error
            sinks.append(rr.GrpcSink())
        if self._file is not None:
            self._file.append(b"")
            sinks.append(rr.FileSink(self._closing.enter_context(_relayed(self._file))))
        flat = [views.Spatial2DView(name=name.title(), origin=f"{IMAGE}/{name}") for name in ("depth", image)]
        solid = [
            views.Spatial3DView(name=name, origin="world", contents=shown) for name, shown in scenes.items()
        ]
        layout = views.Blueprint(views.Horizontal(views.Vertical(*flat), *solid), collapse_panels=True)
        self._closing.callback(stream.disconnect)  # which first sends or writes all that was logged
        stream.set_sinks(*sinks, default_blueprint=layout)
        stream.log("world", rr.ViewCoordinates.RDF, static=True)
        self._stream = stream

    def _log_depth(
        self,
        depth: Array,
        resolution_m: float,
        focal_px: float,
        centre_px: tuple[float, float],
        n_dropped: int,
    ) -> None:
        """Begins the next frame."""
        rr = self._rr
        stream = self._stream
        height, width = depth.shape
        stream.set_time("frame", sequence=self._n_frames + n_dropped)
        self._n_frames += 1
        camera = rr.Pinhole(
            focal_length=focal_px,
            principal_point=centre_px,
            width=width,
            height=height,
            image_plane_distance=0.2,
        )
        stream.log(IMAGE, camera)
        stream.log(f"{IMAGE}/depth", rr.DepthImage(depth, meter=1 / resolution_m))

    def _log_skeleton(self, joints: Joints, path: str = "world", colour: tuple[int, ...] = _WHITE) -> None:
        rr = self._rr
        positions_m = joints.positions_m
        shown = np.isfinite(positions_m).all(axis=1) & (joints.confidence >= LEAST_CONFIDENCE)
        names = [name for name, is_shown in zip(joints.names, shown, strict=True) if is_shown]
        bones = [positions_m[list(bone)] for bone in BONES if shown[list(bone)].all()]
        points = rr.Points3D(positions_m[shown], radii=0.025, colors=colour, labels=names, show_labels=False)
        self._stream.log(f"{path}/joints", points)
        self._stream.log(f"{path}/bones", rr.LineStrips3D(bones, radii=0.01, colors=colour))


class Viewer(Recording):
    """An output that logs depth, labels, 3D points, objects and the skeleton."""

    def _begin(self, frame: LabelledFrame) -> None:
        # The skeleton lies inside the body, where the points would hide it, so it has a view of its own.
        scenes = {"Points": ["world/points", "world/objects"]}
        if frame.joints:
            scenes["Skeleton"] = ["world/joints", "world/bones"]
        self._open("labels", scenes)
        palette = frame.classes.palette.tolist()
        classes = [(member.value, member.name, palette[member.value]) for member in frame.classes]
        self._stream.log(
            "world", self._rr.AnnotationContext([*classes, (NO_LABEL, "no label", (0, 0, 0))]), static=True
        )

    def __call__(self, frame: LabelledFrame) -> None:
        if self._stream is None:
            self._begin(frame)
        rr = self._rr
        stream = self._stream
        self._log_depth(frame.depth, frame.resolution_m, frame.focal_px, frame.centre_px, frame.n_dropped)
        stream.log(f"{IMAGE}/labels", rr.SegmentationImage(frame.labels))

        step = int(np.sqrt(np.count_nonzero(frame.labels != NO_LABEL) / _MOST_POINTS)) + 1
        y, x = (step * index for index in np.nonzero(frame.labels[::step, ::step] != NO_LABEL))
        rays = np.stack(
            [x - frame.centre_px[0], y - frame.centre_px[1], np.full(len(x), frame.focal_px)], axis=1
        )
        points_m = rays * (frame.depth[y, x] * (frame.resolution_m / frame.focal_px))[:, None]
        stream.log("world/points", rr.Points3D(points_m, class_ids=frame.labels[y, x], show_labels=False))
        if frame.joints:
            self._log_skeleton(frame.joints)
        if frame.objects is not None:
            self._log_objects(frame.objects)

    def _log_objects(self, objects: Objects) -> None:
        boxed = [(found, found.box) for found in objects if found.box]
        boxes = self._rr.Boxes3D(
            centers=np.reshape([box.centre_m for _, box in boxed], (-1, 3)),
            sizes=np.reshape([box.size_m for _, box in boxed], (-1, 3)),
            quaternions=np.reshape([box.quaternion for _, box in boxed], (-1, 4)),
            colors=np.array([colour_of(found.number) for found, _ in boxed], np.uint8).reshape(-1, 3),
            labels=[f"{found.class_name} {found.number}" for found, _ in boxed],
        )
        self._stream.log("world/objects", boxes)
