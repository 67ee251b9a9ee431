"""Checks on settings, each of which returns the value in its plain Python type."""

import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from gpuforest.core.errors import InputError

# The plain types come first, since asking an abstract one is slow, and each frame's camera is checked.
_WHOLE = int, Integral
_REAL = float, int, Real
_METRES = {"um": 1e6, "mm": 1e3, "cm": 1e2, "m": 1.0}


def _named(name: str) -> str:
    """A single word is a keyword. Anything else is a phrase, such as "a class's value"."""
    return f"`{name}`" if name.isidentifier() else name


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, _WHOLE) or not low <= int(value) <= high:
        limits = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"{_named(name)} is {value!r}; it must be a whole number {limits}")
    return int(value)


def number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, _REAL) or not low <= float(value) <= high:
        raise InputError(f"{_named(name)} is {value!r}; it must be a number from {low:g} to {high:g}")
    return float(value)


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool) and (getattr(value, "shape", None) != () or value.dtype != bool):
        raise InputError(f"{_named(name)} is {value!r}; it must be True or False")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{_named(name)} is {value!r}; choose from {', '.join(choices)}")
    return value


def length_m(name: str, value: Any) -> float:
    """A length such as "0.25mm", "1/256m" or "m", or a number of metres. Text with no unit is ambiguous."""
    if isinstance(value, str):
        amount = r"(\d+\.?\d*(?:e-?\d+)?|\.\d+)?(?:\s*/\s*([1-9]\d*\.?\d*))?"
        found = re.fullmatch(rf"\s*{amount}\s*(um|mm|cm|m)\s*", value.lower())
        if not found:
            raise InputError(
                f"{_named(name)} is {value!r}; give a length with its unit, such as 1mm, 0.25mm or 1m"
            )
        # Twelve digits make "0.1mm" and 0.0001 the same number.
        value = float(f"{float(found[1] or 1) / float(found[2] or 1) / _METRES[found[3]]:.12g}")
    return number(f"{_named(name)}, in metres,", value, 1e-6, 1e4)


def depth_unit_m(value: Any) -> float | None:
    return None if value is None else length_m("depth_unit", value)


def focal_px(value: Any) -> float:
    if isinstance(value, Real) and math.isfinite(value) and 0 < float(value) < 1:
        raise InputError(f"`focal` is {value!r}; give the focal length in pixels, such as 525")
    return number("`focal`, in pixels,", value, 1, 1e6)
