"""`joints.csv`: the true position of each joint in each frame of a dataset."""

import csv
import math
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np

from gpuforest.body.parts import JOINT_NAMES
from gpuforest.core.errors import InputError
from gpuforest.data.layouts.names import normalised

FILE_NAME = "joints.csv"
COLUMNS = ("frame", "joint", "x_m", "y_m", "z_m")
#: A file of several people has this column too, with a number or name for each.
PERSON_COLUMN = "person"
#: No depth camera follows a person this far away, so a larger number is in another unit.
_FARTHEST_M = 100.0
_DELIMITERS = ",;\t"
_MOST_LINES_ABOVE = 50
_JOINT_NUMBER = {name: number for number, name in enumerate(JOINT_NAMES)}


def find_joint_file(folder: Path) -> tuple[Path, str] | None:
    """The file in `folder` or, for a split, just above it; and the prefix of the folder's frames in it."""
    if (folder / FILE_NAME).is_file():
        return folder / FILE_NAME, ""
    folder = folder.resolve()
    above = folder.parent / FILE_NAME
    return (above, f"{folder.name}/") if folder.is_dir() and above.is_file() else None


def no_joints(joint_file: Path, folder: Path, frame_name: str) -> InputError:
    return InputError(
        f"{joint_file} gives no joint for any frame in {folder}; "
        f"its frame column must hold names such as {frame_name}"
    )


@lru_cache(1)  # a frame's rows mostly come together
def _plain(name: str) -> str:
    """A frame's name with its accents composed, and with plain spaces for those that editors put in."""
    return normalised(name).replace("\N{NO-BREAK SPACE}", " ").strip()


def _cells_of(line: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=max(_DELIMITERS, key=line.count), skipinitialspace=True), [])
    return [cell.strip().lower() for cell in cells]


def _n_columns_named(line: str) -> int:
    return len({*COLUMNS} & {*_cells_of(line)})


def _rows(path: Path, frames: Container[str]) -> Iterator[tuple[int, list[str]]]:
    """The line number, and the cells of `COLUMNS` and then any person, of each row for one of `frames`."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            # A title, comments or Excel's sep= may come before the line that names the columns.
            lines = [line for line in islice(file, _MOST_LINES_ABOVE) if line.strip()]
            first = max(lines, key=_n_columns_named, default="")
            file.seek(0)
            reader = csv.reader(file, delimiter=max(_DELIMITERS, key=first.count), skipinitialspace=True)
            header = _cells_of(first)
            if missing := [name for name in COLUMNS if name not in header]:
                raise InputError(
                    f"{path} has no column named {', '.join(missing)}; "
                    f"it has the line {first.strip()[:80]!r}, and must name the columns {','.join(COLUMNS)}"
                )
            rows = dropwhile(lambda row: [cell.strip().lower() for cell in row] != header, reader)
            next(rows, None)
            places = [header.index(name) for name in (*COLUMNS, PERSON_COLUMN) if name in header]
            for row in rows:
                if not any(map(str.strip, row)) or (row[0].startswith("#") and row[0].strip() not in frames):
                    continue
                if len(row) != len(header):
                    raise InputError(
                        f"{path}, line {reader.line_num}: found {len(row)} values under {len(header)} "
                        "columns; correct or remove the line"
                    )
                if (frame := _plain(row[places[0]])) in frames:
                    yield reader.line_num, [frame, *(row[place].strip() for place in places[1:])]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not CSV text in UTF-8 ({error}); save it again as that") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error


def _position_m(cells: Sequence[str], place: str) -> list[float]:
    try:
        # No position reaches a thousand, so a comma can only be a decimal one.
        position_m = [float(cell.replace(",", ".") or "nan") for cell in cells]
    except ValueError:
        raise InputError(
            f"{place}: the position is {','.join(cells)}; give three numbers, or leave them empty"
        ) from None
    if any(abs(value) > _FARTHEST_M for value in position_m):
        raise InputError(f"{place}: the position is {','.join(cells)}; give it in metres")
    return [math.nan] * 3 if any(map(math.isnan, position_m)) else position_m


def read_people(path: Path, frames: Sequence[str]) -> list[dict[str, np.ndarray]]:
    """For each frame, each person's (J, 3) positions in metres; NaN where the file gives none.

    Joints are in the order of `JOINT_NAMES`. In a file with no `PERSON_COLUMN`, the one person is "".
    """
    frame_number = {_plain(name): number for number, name in enumerate(frames)}
    people: list[dict[str, np.ndarray]] = [{} for _ in frames]
    seen: dict[tuple[str, str], set[int]] = {}
    for line, (frame, joint, *cells) in _rows(path, frame_number):
        place = f"{path}, line {line}"
        if joint not in _JOINT_NUMBER:
            raise InputError(f"{place}: there is no joint named {joint!r}; use {', '.join(JOINT_NAMES)}")
        person = "".join(cells[3:])
        given = seen.setdefault((frame, person), set())
        if _JOINT_NUMBER[joint] in given:
            raise InputError(f"{place}: {joint} of {frame} is given twice; remove one of the lines")
        given.add(_JOINT_NUMBER[joint])
        here = people[frame_number[frame]]
        if not math.isnan((position_m := _position_m(cells[:3], place))[0]):
            if person not in here:
                here[person] = np.full((len(JOINT_NAMES), 3), np.nan)
            here[person][_JOINT_NUMBER[joint]] = position_m
    return people


def read_joints(path: Path, frames: Sequence[str]) -> np.ndarray:
    """As `read_people`, but (frames, J, 3). A frame that does not hold exactly one person is all NaN."""
    joints_m = np.full((len(frames), len(JOINT_NAMES), 3), np.nan)
    for number, here in enumerate(read_people(path, frames)):
        if len(here) == 1:
            (joints_m[number],) = here.values()
    return joints_m
