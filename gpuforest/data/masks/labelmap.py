"""`labelmap.txt`, in which CVAT names the colours of its masks: a line `name:R,G,B::` for each class."""

import re
from pathlib import Path

from gpuforest.core.errors import InputError
from gpuforest.data.masks.classes import Declared, parse_colour

FILE_NAME = "labelmap.txt"
_LINE = re.compile(r"(.+?)\s*:\s*(\d+\s*,\s*\d+\s*,\s*\d+)\s*(:.*)?")


def read_labelmap(path: Path) -> tuple[Declared, ...]:
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it again as that") from error
    classes = []
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("#"):
            continue
        try:
            if not (found := _LINE.fullmatch(line)):
                raise ValueError(line)
            classes.append(Declared(found[1], None, parse_colour(found[2])))
        except ValueError:
            raise InputError(
                f"{path}, line {number}: found {line!r}; write name:R,G,B:: with numbers up to 255"
            ) from None
    if not classes:
        raise InputError(f"{path} names no class; write a line name:R,G,B:: for each, or remove it")
    return tuple(classes)
