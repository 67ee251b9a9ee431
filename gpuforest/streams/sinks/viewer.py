"""A sink that shows results in Rerun, or saves them as a recording that it can open later."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from gpuforest.body.parts import BONES
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.provenance import Kind
from gpuforest.core.result import Person, Result
from gpuforest.core.writer import Growing, Writer
from gpuforest.models.labelling.objects.drawing import colour_of
from gpuforest.models.labelling.objects.finder import Objects

_MOST_POINTS = 40_000  # a frame; more would only slow the viewer
_MOST_PERSON_POINTS = 5000
_IMAGE = "world/camera/image"


@contextmanager
def _relayed(file: Growing) -> Iterator[str]:
    """A path for Rerun to write to, whose bytes reach `file`. If Rerun itself met a full disk, it could hang.

    Rerun must have closed the path by the end of the block.
    """
    if sys.platform == "win32":  # its pipes have no such paths
        with tempfile.TemporaryDirectory() as folder:
            yield (path := os.path.join(folder, "recording.rrd"))
            with open(path, "rb") as recording:
                while piece := recording.read(1 << 20):
                    file.append(piece)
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


@contextmanager
def _no_usage_statistics() -> Iterator[None]:
    """For a viewer that starts in the block. CI is the only switch that leaves the user's settings alone."""
    was_set = "CI" in os.environ
    os.environ.setdefault("CI", "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ["CI"]


class Viewer:
    """Logs depth, labels, 3D points, objects and people. Use it in a `with` block."""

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

    def __call__(self, result: Result) -> None:
        if self._stream is None:
            self._open(result)
        self._stream.set_time("frame", sequence=self._n_frames + result.n_dropped)
        self._n_frames += 1
        self._log_depth(result)
        if result.labels is None:
            self._log_tracks(result)
        else:
            self._log_labels(result, result.labels)
        if result.objects is not None:
            self._log_objects(result.objects)
        if result.people is not None:
            self._stream.log("world/people", self._rr.Clear(recursive=True))  # or those who left would linger
            for person in result.people:
                self._log_skeleton(person)

    def _open(self, first: Result) -> None:
        """This waits for the first frame, so that a failed start keeps an old recording."""
        rr = self._rr
        stream = rr.RecordingStream("gpuforest")
        sinks = []
        if self._window:
            try:
                with _no_usage_statistics():
                    stream.spawn(connect=False, hide_welcome_screen=True)
            except RuntimeError as error:
                raise InputError(
                    f"Rerun's viewer did not start ({error}); use `view_file='FILE.rrd'`"
                ) from error
            sinks.append(rr.GrpcSink())
        if self._file is not None:
            self._file.append(b"")
            sinks.append(rr.FileSink(self._closing.enter_context(_relayed(self._file))))
        self._closing.callback(stream.disconnect)  # which first sends or writes all that was logged
        stream.set_sinks(*sinks, default_blueprint=self._layout(first))
        stream.log("world", rr.ViewCoordinates.RDF, static=True)
        if first.classes is not None:
            palette = first.classes.palette.tolist()
            classes = [(member.value, member.name, palette[member.value]) for member in first.classes]
            legend = rr.AnnotationContext([*classes, (NO_LABEL, "no label", (0, 0, 0))])
            stream.log("world", legend, static=True)
        self._stream = stream

    def _layout(self, first: Result) -> Any:
        views = self._rr.blueprint
        images = "depth", "people" if first.labels is None else "labels"
        scenes = {"Points": ["world/points/**", "world/objects"]}
        if first.people is not None:  # a skeleton lies inside the body, where the points would hide it
            scenes["Skeletons"] = ["world/people/**"]
        flat = [views.Spatial2DView(name=name.title(), origin=f"{_IMAGE}/{name}") for name in images]
        solid = [
            views.Spatial3DView(name=name, origin="world", contents=shown) for name, shown in scenes.items()
        ]
        return views.Blueprint(views.Horizontal(views.Vertical(*flat), *solid), collapse_panels=True)

    def _log_depth(self, result: Result) -> None:
        camera = result.camera
        pinhole = self._rr.Pinhole(
            focal_length=(camera.fx, camera.fy),
            principal_point=(camera.cx, camera.cy),
            width=camera.width,
            height=camera.height,
            image_plane_distance=0.2,
        )
        self._stream.log(_IMAGE, pinhole)
        self._stream.log(f"{_IMAGE}/depth", self._rr.DepthImage(result.frame.depth, meter=1 / result.unit_m))

    def _log_labels(self, result: Result, labels: Array) -> None:
        rr = self._rr
        self._stream.log(f"{_IMAGE}/labels", rr.SegmentationImage(labels))
        step = int(np.sqrt(np.count_nonzero(labels != NO_LABEL) / _MOST_POINTS)) + 1
        rows, columns = (step * index for index in np.nonzero(labels[::step, ::step] != NO_LABEL))
        points_m = _points_m(result, rows, columns)
        points = rr.Points3D(points_m, class_ids=labels[rows, columns], show_labels=False)
        self._stream.log("world/points", points)

    def _log_tracks(self, result: Result) -> None:
        rr = self._rr
        stream = self._stream
        people = result.people or []
        names = [(person.id, f"person {person.id}", colour_of(person.id)) for person in people]
        stream.log("world", rr.AnnotationContext([(0, "no one", (0, 0, 0)), *names]))
        stream.log(f"{_IMAGE}/people", rr.SegmentationImage(result.person_ids))
        stream.log("world/points", rr.Clear(recursive=True))
        for person in people:
            places = np.flatnonzero(person.mask)
            places = places[:: len(places) // _MOST_PERSON_POINTS + 1]
            points_m = _points_m(result, *np.divmod(places, result.camera.width))
            stream.log(f"world/points/{person.id}", rr.Points3D(points_m, colors=colour_of(person.id)))

    def _log_skeleton(self, person: Person) -> None:
        rr = self._rr
        joints_m = person.joints_m
        colour = colour_of(person.id)
        shown = np.isfinite(joints_m[:, 0])
        names = [name for name, is_shown in zip(person.joint_names, shown, strict=True) if is_shown]
        bones = [joints_m[list(bone)] for bone in BONES if shown[list(bone)].all()]
        points = rr.Points3D(joints_m[shown], radii=0.025, colors=colour, labels=names, show_labels=False)
        self._stream.log(f"world/people/{person.id}/joints", points)
        self._stream.log(f"world/people/{person.id}/bones", rr.LineStrips3D(bones, radii=0.01, colors=colour))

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


def _points_m(result: Result, rows: Array, columns: Array) -> Array:
    return result.camera.points(columns, rows, result.frame.depth[rows, columns] * result.unit_m)
