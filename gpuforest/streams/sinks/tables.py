"""Results as CSV tables, with some rows for each frame."""

import csv
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TypeAlias

from gpuforest.core.provenance import Kind
from gpuforest.core.result import Result
from gpuforest.core.skeleton import ANGLE_NAMES
from gpuforest.core.writer import Writer
from gpuforest.data.layouts.order import in_frame_order

Row: TypeAlias = Sequence[object]

_REFUSAL = "was not written by gpuforest as this table, or was edited since"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _text(cell: str) -> str:
    """The cell, after an apostrophe if a spreadsheet would otherwise run it as a formula."""
    is_formula = cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)
    return "'" + cell if is_formula else cell


def _decimals(*values: float | None) -> list[str]:
    return ["" if value is None else f"{value:.4f}" for value in values]


def _encode(rows: Iterable[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def frame_names(first_cell: str) -> set[str]:
    """Those that a row may be of."""
    return {first_cell, first_cell.removeprefix("'")}


class Table(ABC):
    """Each row begins with its frame's name."""

    columns: tuple[str, ...]

    @property
    def kind(self) -> Kind:
        return Kind(f"table of {','.join(self.columns)}", refusal=_REFUSAL, suffix=".csv")

    @abstractmethod
    def rows(self, result: Result) -> Iterator[Row]:
        """Without the frame's name."""

    @staticmethod
    def first_cell(name: str) -> str:
        return _text(name).encode(errors="backslashreplace").decode()

    def encode(self, result: Result) -> bytes:
        return _encode([_text(result.name), *row] for row in self.rows(result))

    def sink(self, path: Path, writer: Writer) -> Callable[[Result], None]:
        """For a file of one run's rows, which holds whole frames whenever the run ends."""
        file = writer.growing(path, self.kind, _encode([self.columns]))
        return lambda result: file.append(self.encode(result))

    def read(self, path: Path) -> dict[str, bytes] | None:
        """The rows in a file, by their first cell; or None if it holds something else than such a table."""
        if not (path.exists() and path.stat().st_size):
            return {}
        by_frame: dict[str, bytes] = {}
        with suppress(UnicodeError, csv.Error), path.open(newline="", encoding="utf-8-sig") as file:
            rows = filter(None, csv.reader(file))
            if next(rows, None) == [*self.columns]:
                for cell, own in groupby(rows, itemgetter(0)):
                    by_frame[cell] = by_frame.get(cell, b"") + _encode(own)
                return by_frame
        return None

    def join(self, by_frame: dict[str, bytes]) -> bytes:
        """A whole file, from what `read` gives."""
        return b"".join([_encode([self.columns]), *map(by_frame.__getitem__, in_frame_order(by_frame))])


class ClassTable(Table):
    """A row for each class: its pixel count, and the centre of its points."""

    columns = "frame", "class", "pixels", "x_m", "y_m", "z_m"

    def rows(self, result: Result) -> Iterator[Row]:
        for name, count, centre_m in result.regions:
            yield _text(name), count, *(_decimals(*centre_m) if centre_m else [""] * 3)


class JointTable(Table):
    """A row for each joint that a labeller found."""

    columns = "frame", "joint", "x_m", "y_m", "z_m", "confidence"

    def rows(self, result: Result) -> Iterator[Row]:
        for person in result.placed_people:
            for name, position_m, confidence in person.found_joints:
                yield name, *_decimals(*position_m, confidence)


class SkeletonTable(Table):
    """A row for each joint of each person who is tracked."""

    columns = "frame", "person", *JointTable.columns[1:], "inferred", "qx", "qy", "qz", "qw"

    def rows(self, result: Result) -> Iterator[Row]:
        for person in result.placed_people:
            joints = zip(person.found_joints, person.is_inferred, person.orientations.tolist(), strict=True)
            for (name, position_m, confidence), is_inferred, orientation in joints:
                position = _decimals(*position_m, confidence)
                yield person.id, name, *position, int(is_inferred), *_decimals(*orientation)


class PersonTable(Table):
    """A row for each person who is tracked."""

    columns = (
        *("frame", "person", "confidence", "x_m", "y_m", "z_m", "vx_m_per_s", "vy_m_per_s", "vz_m_per_s"),
        *("facing_x", "facing_y", "facing_z", *(f"{name}_deg" for name in ANGLE_NAMES)),
    )

    def rows(self, result: Result) -> Iterator[Row]:
        for person in result.placed_people:
            motion = _decimals(
                person.confidence, *person.position_m, *person.velocity_m_per_s, *person.facing
            )
            yield person.id, *motion, *(f"{angle:.1f}" for angle in person.angles_deg.values())


class ObjectTable(Table):
    """A row for each object."""

    columns = (
        *("frame", "object", "class", "pixels", "x_m", "y_m", "z_m", "confidence"),
        *("box_x_m", "box_y_m", "box_z_m", "length_m", "width_m", "thickness_m", "qx", "qy", "qz", "qw"),
    )

    def rows(self, result: Result) -> Iterator[Row]:
        for found in result.objects:
            box = found.box
            centre_m = [None] * 3 if found.centre_m is None else found.centre_m
            pose = [*box.centre_m, *box.size_m, *box.quaternion] if box else [None] * 10
            numbers = _decimals(*centre_m, found.confidence, *pose)
            yield found.number, _text(found.class_name), found.pixel_count, *numbers
