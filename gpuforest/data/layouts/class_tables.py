"""The classes in a text file: a table whose columns are found by their headings, or a line for each."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TypeAlias

from gpuforest.data.masks.classes import Declared, parse_colour, whole_number_in

IGNORED_NAME = "__ignore__"  # labelme's

Row: TypeAlias = list[str]
Columns: TypeAlias = dict[int, tuple[str, ...]]  # those that are not empty, by their place

# Headings in lower case, with no spaces or punctuation. Of several in one table, the first here counts.
_NAMES = "(class|label|object)?names?", "class(es)?|labels?", "category(name)?", "title", "description"
_VALUES = (
    "(pixel|mask|gr[ae]y|class|label)?value",
    "(class|label)?(id|index|idx|number|no|code)",
    "class|label|category(id)?|trainid",
)
_CHANNELS = "(colou?r)?(r|red)", "(colou?r)?(g|green)", "(colou?r)?(b|blue)"

_NUMBER = r"-?\d+(?:\.0*)?"
_COLOUR = r"#[0-9a-fA-F]{6}\b|[(\[]?\s*\d+(?:[,\s]+\d+){2}\s*[)\]]?"
_LINK = r"\s*(?:[-=]>|[:=])\s*|\s+[-–]\s+|\s+"
_VALUE_FIRST = re.compile(rf"({_NUMBER})(?:{_LINK}|[.)]\s+)(.+)")
_VALUE_LAST = re.compile(rf"(.*?[^,;\s])(?:{_LINK})\(?({_NUMBER})\)?")
_COLOUR_FIRST = re.compile(rf"({_COLOUR})(?:{_LINK})(?!\d+\s)(.+)")
_COLOUR_LAST = re.compile(rf"(.*?[^,;\s])(?:{_LINK})({_COLOUR})")
_NUMBERED = re.compile(r"^\d+[\s:=]|[:=]\s*\d+$")
_HEADING = re.compile(r"\b(names?|class(es)?|labels?)\b", re.IGNORECASE)
_BGR = re.compile(r"\b(bgr|b\W+g\W+r|blue\W+green\W+red)\b", re.IGNORECASE)
_HEAD_THEM = "head the columns name and value, or name, r, g and b"
_REMARK = re.compile(r"#(?![0-9a-fA-F]{6}\b)|sep=")


def _is_colour(cell: str) -> bool:
    return bool(re.fullmatch(_COLOUR, cell))


def _is_number(cell: str) -> bool:
    return whole_number_in(cell) is not None


def _colour(cells: Row, is_bgr: bool) -> str:
    """From three cells of red, green and blue, or from one with all of them."""
    if cells[0].startswith("#"):
        return parse_colour(cells[0])
    if len(cells) == 1:
        cells = re.findall(r"\d+", cells[0])[:: -1 if is_bgr else 1]
    return parse_colour(",".join(str(whole_number_in(cell)) for cell in cells))


def _taken_apart(lines: Sequence[str]) -> list[Row] | None:
    """For lines such as `cup: 2` and `2 cup 255 0 0`, if all have one form. `class 1` is a name."""
    names = [line.rstrip(",") for line in lines]
    others: list[Row] = [[] for _ in lines]
    for forms in ((_COLOUR_LAST, _COLOUR_FIRST), (_VALUE_FIRST, _VALUE_LAST)):
        for form in forms:
            parts = [found.groups() for name in names if (found := form.fullmatch(name))]
            at = form in (_COLOUR_FIRST, _VALUE_FIRST)
            if len({each[at] for each in parts}) == len(lines):
                names = [each[at] for each in parts]
                others = [[*row, each[not at]] for row, each in zip(others, parts, strict=True)]
                break
    if not others[0] or all(re.search(r"\t|[,;]\s*\d|\d\s*[,;]", name) for name in names):
        return None
    return [[*row, name.strip("\"' ")] for row, name in zip(others, names, strict=True)]


def _cells(lines: Iterable[str], delimiter: str) -> list[Row]:
    rows = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    return [[" ".join(cell.split()) for cell in row] for row in rows]


def _headed(headings: Row, forms: Sequence[str], among: Sequence[int]) -> list[int]:
    plain = [re.sub(r"[\W_]", "", heading.lower()) for heading in headings]
    return [
        i for form in forms for i in among if i < len(plain) and plain[i] and re.fullmatch(form, plain[i])
    ]


def _number_columns(headings: Row, columns: Columns) -> tuple[list[int], list[int]]:
    """The column of the values, if there is one, and those of red, green and blue."""
    numbers = [i for i, column in columns.items() if all(map(_is_number, column))]
    rgb = [i for form in _CHANNELS for i in _headed(headings, [form], numbers)[:1]]
    if len(rgb) < 3 <= len(_headed(headings, _CHANNELS, [*columns])):
        raise ValueError("its colours are not all whole numbers")
    rgb = rgb if len(rgb) == 3 else []
    values = _headed(headings, _VALUES, numbers)[:1]
    if not values and _headed(headings, _VALUES[:2], [*columns]):
        raise ValueError("its values are not all whole numbers")
    if values or (rgb and _headed(headings, ["a|alpha"], numbers)):
        return values, rgb
    # With no headings to go by, the numbers are known by how many there are.
    numbers = [i for i in numbers if i not in rgb][: 1 if len(columns) == 2 else None]
    if len(numbers) == 4:  # a value is first, unless those repeat
        return [numbers.pop(0 if len({*columns[numbers[0]]}) == len(columns[numbers[0]]) else -1)], numbers
    if len(numbers) not in (0, 1, 3):
        raise ValueError(f"it has {len(numbers)} columns of numbers; {_HEAD_THEM}")
    return ([], numbers) if len(numbers) == 3 else (numbers, rgb)


def _from_rows(headings: Row, rows: Sequence[Row], is_bgr: bool) -> list[Declared]:
    columns = {i: column for i, column in enumerate(zip_longest(*rows, fillvalue="")) if any(column)}
    values, rgb = _number_columns(headings, columns)
    rgb = rgb or [i for i, column in columns.items() if all(map(_is_colour, column))][:1]
    spare = [i for i, column in columns.items() if all(column) and i not in rgb + values]
    names = _headed(headings, _NAMES, spare)
    if values or rgb:
        names += sorted(spare, key=lambda i: all(map(_is_number, columns[i])))
    if not names:
        raise ValueError(f"it does not give each class a name with a value or a colour; {_HEAD_THEM}")
    return [
        Declared(
            row[names[0]],
            whole_number_in(row[values[0]]) if values else None if rgb else number,
            _colour([row[i] for i in rgb], is_bgr) if rgb else None,
        )
        for number, row in enumerate(rows)
    ]


def _table(lines: Sequence[str], remarks: Sequence[str], delimiter: str) -> tuple[Row, list[Row]]:
    """The headings and the rows. Titles come before the headings, which some tools write as a remark."""
    rows = _cells(lines, delimiter)
    is_data = [sum(map(bool, row)) > 1 and any(_is_number(c) or _is_colour(c) for c in row) for row in rows]
    if len(rows) == 1 and not is_data[0] and not _headed(rows[0], _NAMES[:1], range(len(rows[0]))):
        return ["name"], [[name] for name in rows[0] if name]
    first = is_data.index(True) if any(is_data) else 1
    above = _cells((remark.lstrip("# ") for remark in remarks), delimiter) + rows[:first]
    headed = [row for row in above if _headed(row, _NAMES + _VALUES + _CHANNELS, range(len(row)))]
    return headed[-1] if headed else [], rows[first:]


def classes_in(text: str) -> list[Declared]:
    """Each has a value, a colour or both. Raises ValueError if the text is no such list."""
    lines = [line.strip(" ") for line in text.splitlines() if line.strip(",;\t {}[]")]
    remarks = [line for line in lines if _REMARK.match(line)]
    lines = [line for line in lines if not _REMARK.match(line)]
    is_bgr = bool(_BGR.search(text))
    is_headed = len(lines) > 1 and not re.search(r"\d", lines[0]) and _HEADING.search(lines[0])
    is_table = is_headed and re.search(r"[\t;,]", lines[0])
    if rows := lines and not is_table and _taken_apart(lines[bool(is_headed) :]):
        return _from_rows([], rows, is_bgr)
    for delimiter in "\t;,":
        if 2 * sum(delimiter in line.strip(delimiter) for line in lines) > len(lines):
            return _from_rows(*_table(lines, remarks, delimiter), is_bgr)
    if 2 * sum(bool(_NUMBERED.search(line)) for line in lines) > len(lines):
        raise ValueError("its lines do not each have one name with a number of its own")
    names = [line.removeprefix("- ").strip(",;\t\"' ") for line in lines]
    names = names[bool(_headed(names, _NAMES[:2], [0])) :]
    # labelme numbers a leading __ignore__ −1.
    return [Declared(name, i) for i, name in enumerate(names, -(names[:1] == [IGNORED_NAME]))]
