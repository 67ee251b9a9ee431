"""Where a frame's objects and its point cloud go."""

from pathlib import Path

from gpuforest.core.provenance import Kind
from gpuforest.core.writer import Writer
from gpuforest.models.labelling.clouds import encode_ply
from gpuforest.models.labelling.objects.drawing import encode_numbers
from gpuforest.streams.answers import LabelledFrame
from gpuforest.streams.frames import FrameSource
from gpuforest.streams.sinks.files import FilePerFrame, Table, as_text

_CLOUD = Kind("point cloud")


class ObjectPictures(FilePerFrame):
    """Writes `<name>_objects.png` in a folder: each pixel's object, or 0."""

    def __init__(self, folder: Path, source: FrameSource, writer: Writer) -> None:
        encoders = {"_objects.png": lambda frame: encode_numbers(frame.objects)}
        super().__init__(writer, folder, source, encoders)


class Clouds(FilePerFrame):
    """Writes `<name>_cloud.ply` in a folder."""

    def __init__(self, folder: Path, source: FrameSource, writer: Writer) -> None:
        encoders = {"_cloud.ply": lambda frame: encode_ply(frame.points)}
        super().__init__(writer, folder, source, encoders, _CLOUD)


class ObjectTable(Table):
    """A row for each object."""

    columns = (
        *("frame", "object", "class", "pixels", "x_m", "y_m", "z_m", "confidence"),
        *("box_x_m", "box_y_m", "box_z_m", "length_m", "width_m", "thickness_m", "qx", "qy", "qz", "qw"),
    )

    def __call__(self, frame: LabelledFrame) -> None:
        assert frame.objects is not None
        rows = []
        for found in frame.objects:
            box = found.box
            centre_m = [None] * 3 if found.centre_m is None else found.centre_m
            pose = [*box.centre_m, *box.size_m, *box.quaternion] if box else [None] * 10
            cells = [
                "" if value is None else f"{value:.4f}" for value in (*centre_m, found.confidence, *pose)
            ]
            rows.append(
                [as_text(frame.name), found.number, as_text(found.class_name), found.pixel_count, *cells]
            )
        self._add(rows)
