"""Where labelled frames go: PNG files and CSV tables. Each output is called with one frame after another."""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpuforest.body.pose.drawing import draw_skeleton
from gpuforest.core.arrays import Array
from gpuforest.core.provenance import PICTURE, Kind
from gpuforest.core.writer import Writer
from gpuforest.data.masks.stored import renumbering_note
from gpuforest.models.labelling.objects.drawing import draw_objects
from gpuforest.models.labelling.pictures import add_legend, encode_png, shade_frame, tint
from gpuforest.streams.answers import LabelledFrame
from gpuforest.streams.frames import FrameSource

Encoder: TypeAlias = Callable[[Any], bytes]  # from a frame to the content of its file

_DECIMAL = re.compile(r"(-?\d+\.\d{4})?")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def draw_frame(frame: LabelledFrame) -> Array:
    """(H + legend, W, 3) uint8: the labels over the frame, with any objects and skeleton."""
    picture = tint(shade_frame(frame.depth, frame.channels), frame.labels, frame.classes.palette)
    if frame.objects:
        picture = draw_objects(picture, frame.objects, frame.camera)
    if joints := frame.joints:
        picture = draw_skeleton(
            picture, joints.positions_m, joints.confidence, frame.focal_px, frame.centre_px
        )
    return add_legend(picture, frame.classes)


def _label_png(frame: LabelledFrame) -> bytes:
    note = renumbering_note({member.value: member.code for member in frame.classes})
    return encode_png(frame.labels, frame.classes.palette, note)


def _confidence_png(frame: LabelledFrame) -> bytes:
    assert frame.confidence is not None
    return encode_png(np.rint(255 * frame.confidence).astype(np.uint8))


class FilePerFrame:
    """Writes `<name><ending>` in a folder, for each frame and each of the `encoders`' endings."""

    def __init__(
        self,
        writer: Writer,
        folder: Path,
        source: FrameSource,
        encoders: Mapping[str, Encoder],
        kind: Kind = PICTURE,
    ) -> None:
        self._writer = writer
        self._folder = folder
        self._encoders = encoders
        self._kind = kind
        writer.check_folder(folder)
        for name in source.names if folder.exists() else ():
            for ending in encoders:
                writer.check(folder / f"{name}{ending}", kind)

    def __call__(self, frame: Any) -> None:
        for ending, encode in self._encoders.items():
            self._writer.write(self._folder / f"{frame.name}{ending}", encode(frame), self._kind)


class Pictures(FilePerFrame):
    """Writes `<name>_label.png` in a folder, and `_overlay.png` and `_confidence.png` if they are wanted."""

    def __init__(
        self,
        folder: Path,
        source: FrameSource,
        overlay: bool = False,
        confidence: bool = False,
        writer: Writer | None = None,
    ) -> None:
        encoders: dict[str, Encoder] = {"_label.png": _label_png}
        if overlay:
            encoders["_overlay.png"] = lambda frame: encode_png(draw_frame(frame))
        if confidence:
            encoders["_confidence.png"] = _confidence_png
        super().__init__(writer or Writer(), folder, source, encoders)


def write_raw_labels(frame: LabelledFrame) -> None:
    """To stdout, a byte for each pixel, row by row."""
    sys.stdout.buffer.write(frame.labels.tobytes())
    sys.stdout.buffer.flush()


def as_text(cell: str) -> str:
    """The cell, after an apostrophe if a spreadsheet would otherwise run it as a formula."""
    is_formula = cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)
    return "'" + cell if is_formula else cell


class Table:
    """A CSV file that holds whole frames whenever the run ends."""

    columns: tuple[str, ...]

    def __init__(self, path: Path, writer: Writer) -> None:
        kind = Kind(f"table of {','.join(self.columns)}", recognises=self._looks_untouched)
        self._file = writer.growing(path, kind, _encode([self.columns]))

    def _add(self, rows: Iterable[Sequence[object]]) -> None:
        self._file.append(_encode(rows))

    def _looks_untouched(self, path: Path) -> bool:
        """Version 0.1.0 and a killed run leave no hash. A spreadsheet changes line ends and drops zeros."""
        header = _encode([self.columns])
        with path.open("rb") as file:
            if file.read(len(header)) != header:
                return False
            content = file.read()
        try:
            rows = list(csv.reader(io.StringIO(content.decode(), newline="")))
            cells = (pair for row in rows for pair in zip(self.columns, row, strict=True))
            lengths = [cell for column, cell in cells if column.endswith("_m")]
        except (ValueError, csv.Error):
            return False
        return _encode(rows) == content and all(map(_DECIMAL.fullmatch, lengths))


def _encode(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def _cells(point_m: Sequence[float] | None) -> list[str]:
    return [f"{value:.4f}" for value in point_m] if point_m else [""] * 3


class JointTable(Table):
    """A row for each joint that was found."""

    columns = "frame", "joint", "x_m", "y_m", "z_m", "confidence"

    def __call__(self, frame: LabelledFrame) -> None:
        assert frame.joints is not None
        self._add(
            [as_text(frame.name), name, *_cells(position_m), f"{confidence:.4f}"]
            for name, position_m, confidence in frame.joints.found()
        )


class ClassTable(Table):
    """A row for each class: its pixel count, and the centre of its points."""

    columns = "frame", "class", "pixels", "x_m", "y_m", "z_m"

    def __call__(self, frame: LabelledFrame) -> None:
        self._add(
            [as_text(frame.name), as_text(name), count, *_cells(centre_m)]
            for name, count, centre_m in frame.regions
        )
