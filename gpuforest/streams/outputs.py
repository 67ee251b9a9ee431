"""Where labelled frames go: PNG files and CSV tables. Each output is called with one frame after another."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from gpuforest.base.arrays import Array
from gpuforest.base.errors import InputError
from gpuforest.base.files import check_writable, write_atomically
from gpuforest.body.pose.drawing import draw_skeleton
from gpuforest.data.masks import renumbering_note
from gpuforest.labelling.pictures import add_legend, encode_png, shade_frame, tint
from gpuforest.streams.answers import LabelledFrame
from gpuforest.streams.frames import FrameSource
from gpuforest.streams.sealed import check_replaceable, write_sealed

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def draw_frame(frame: LabelledFrame) -> Array:
    """(H + legend, W, 3) uint8: the labels over the frame, with the skeleton if there is one."""
    picture = tint(shade_frame(frame.depth, frame.channels), frame.labels, frame.classes.palette)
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


class Pictures:
    """Writes `<name>_label.png` in a folder, and `_overlay.png` and `_confidence.png` if they are wanted."""

    def __init__(
        self, folder: Path, source: FrameSource, overlay: bool = False, confidence: bool = False
    ) -> None:
        self._folder = folder
        self._encoders: dict[str, Callable[[LabelledFrame], bytes]] = {"label": _label_png}
        if overlay:
            self._encoders["overlay"] = lambda frame: encode_png(draw_frame(frame))
        if confidence:
            self._encoders["confidence"] = _confidence_png
        check_writable(self._path("frame", "label"))
        for name in source.names if folder.exists() else ():
            for kind in self._encoders:
                check_replaceable(self._path(name, kind))

    def _path(self, name: str, kind: str) -> Path:
        return self._folder / f"{name}_{kind}.png"

    def __call__(self, frame: LabelledFrame) -> None:
        for kind, encode in self._encoders.items():
            write_sealed(self._path(frame.name, kind), encode(frame))


def as_text(cell: str) -> str:
    """The cell, after an apostrophe if a spreadsheet would otherwise run it as a formula."""
    is_formula = cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)
    return "'" + cell if is_formula else cell


class _Table:
    """A CSV file that holds whole frames whenever the run ends. It replaces only a table of its own kind."""

    columns: tuple[str, ...]

    def __init__(self, path: Path) -> None:
        self._path = path
        self._header = _encode([self.columns])
        self._is_begun = False
        check_writable(path)
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(self._header)) not in (b"", self._header):
                    raise InputError(f"{path} holds something else, so it is not replaced; give another name")

    def _add(self, rows: Iterable[Sequence[object]]) -> None:
        if not self._is_begun:
            write_atomically(self._path, self._header)
            self._is_begun = True
        with self._path.open("ab") as file:
            file.write(_encode(rows))


def _encode(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def _cells(point_m: Sequence[float] | None) -> list[str]:
    return [f"{value:.4f}" for value in point_m] if point_m else [""] * 3


class JointTable(_Table):
    """A row for each joint that was found."""

    columns = "frame", "joint", "x_m", "y_m", "z_m", "confidence"

    def __call__(self, frame: LabelledFrame) -> None:
        assert frame.joints is not None
        self._add(
            [as_text(frame.name), name, *_cells(position_m), f"{confidence:.4f}"]
            for name, position_m, confidence in frame.joints.found()
        )


class ClassTable(_Table):
    """A row for each class: its pixel count, and the centre of its points."""

    columns = "frame", "class", "pixels", "x_m", "y_m", "z_m"

    def __call__(self, frame: LabelledFrame) -> None:
        self._add(
            [as_text(frame.name), as_text(name), count, *_cells(centre_m)]
            for name, count, centre_m in frame.regions
        )
