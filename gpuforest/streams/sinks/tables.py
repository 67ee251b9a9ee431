"""Sinks that write CSV tables, with some rows for each frame."""

import csv
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from gpuforest.core.provenance import Kind
from gpuforest.core.result import Result
from gpuforest.core.skeleton import ANGLE_NAMES
from gpuforest.core.writer import Writer

Row: TypeAlias = Sequence[object]

_DECIMAL = re.compile(r"(-?\d+\.\d{4})?")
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


class Table(ABC):
    """A CSV file that holds whole frames whenever the run ends. Each row begins with its frame's name."""

    columns: tuple[str, ...]

    def __init__(self, path: Path, writer: Writer) -> None:
        kind = Kind(f"table of {','.join(self.columns)}", recognises=self._looks_untouched)
        self._file = writer.growing(path, kind, _encode([self.columns]))

    @abstractmethod
    def rows(self, result: Result) -> Iterator[Row]:
        """Without the frame's name."""

    def __call__(self, result: Result) -> None:
        self._file.append(_encode([_text(result.name), *row] for row in self.rows(result)))

    def _looks_untouched(self, path: Path) -> bool:
        """Version 0.1.0 and a killed run leave no hash. A spreadsheet changes line ends and drops zeros."""
        try:
            with path.open("rb") as file:
                header = file.readline(len(_encode([self.columns])))
                columns = self.columns[: header.count(b",") + 1]  # later versions add columns at the end
                if header != _encode([columns]) or "z_m" not in columns:
                    return False
                content = file.read()
            rows = list(csv.reader(io.StringIO(content.decode(), newline="")))
            cells = (pair for row in rows for pair in zip(columns, row, strict=True))
            lengths = [cell for column, cell in cells if column.endswith("_m")]
        except (ValueError, csv.Error):
            return False
        return _encode(rows) == content and all(map(_DECIMAL.fullmatch, lengths))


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
