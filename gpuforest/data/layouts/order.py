"""The times in frames' names, and the order of frames. Datasets, streams and painting all take this order."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timezone
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from gpuforest.core.families import DEPTH

_NS_IN = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_SHORTEST_STEP_NS = 2 * _NS_IN["ms"]  # numbers that rise by less count frames, as no depth camera is so fast
_LONGEST_STEP_NS = 5 * _NS_IN["s"]  # of bare decimals, which with longer steps may be milliseconds
_SIZE = re.compile(r"\d+x\d+")
_NUMBER = re.compile(r"(?<![^\W_])\d+(?![^\W_])")
_SEPARATORS = re.compile(r"[\W_]+")

Matches = Sequence[re.Match[str]]


class Stamp(NamedTuple):
    time_ns: int
    series: tuple[str, ...]  # what the names of one camera's recording have in common
    span: tuple[int, int]  # in the name


def _since_1970(found: Matches) -> list[int]:
    """Whatever the unit, the first ten digits are the seconds.

    ROS's seconds and nanoseconds are two whole numbers, so a short second one may lack its leading zeros.
    Decimals lack their trailing ones, and a float has fewer than nine of them.
    """
    fractions = [each["more"] + (each["fraction"] or "") for each in found]
    n_digits = max(map(len, fractions))
    if not found[0]["more"] and (n_digits == 9 or found[0]["point"] != "."):
        fractions = [fraction.zfill(n_digits) for fraction in fractions]
    return [int(each["whole"] + part.ljust(9, "0")[:9]) for each, part in zip(found, fractions, strict=True)]


def _dates(found: Matches) -> list[int]:
    """Taken as UTC, since only the steps between them matter."""
    times_ns = []
    for each in found:
        year, month, day, hour, minute, second = map(int, each.groups()[:6])
        whole_s = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp()
        times_ns.append(int(whole_s) * _NS_IN["s"] + int((each["fraction"] or "").ljust(9, "0")[:9]))
    return times_ns


def _with_unit(found: Matches) -> list[int]:
    return [int(Decimal(each["number"]) * _NS_IN[each["unit"]]) for each in found]


def _bare_seconds(found: Matches) -> list[int]:
    """1.1, 1.2 and 1.10 may be a scene and a frame; 1.100, or 1.05 beside 1.1, is a decimal."""
    fractions = [each["fraction"] for each in found]
    lengths = set(map(len, fractions))
    is_decimal = max(lengths) >= 3 or (len(lengths) > 1 and any(re.match(r"0\d", f) for f in fractions))
    times_ns = [int(Decimal(each[0]) * _NS_IN["s"]) for each in found]
    if not is_decimal or _short_step_ns(times_ns) > _LONGEST_STEP_NS:
        raise ValueError("these are not seconds")
    return times_ns


_DATE = r"(20\d\d)[_.-]?(\d\d)[_.-]?(\d\d)[T _.-]?(\d\d)[:_.-]?(\d\d)[:_.-]?(\d\d)"
#: The ways of writing a time, each with what reads a recording's as nanoseconds. The first that fits counts.
_FORMS: list[tuple[re.Pattern[str], Callable[[Matches], list[int]]]] = [
    (
        re.compile(
            r"(?<!\d)(?P<whole>[12]\d{9})(?P<more>(?:\d{3}){0,3})(?!\d)"
            r"(?:(?P<point>\.|(?<!\d{11})[_-](?=\d{6,9}(?!\d)))(?P<fraction>\d+))?"
        ),
        _since_1970,
    ),
    (re.compile(rf"(?<!\d){_DATE}(?:(?:\.|[_,-]?(?=(?:\d{{3}})+(?!\d)))(?P<fraction>\d+))?(?!\d)"), _dates),
    (re.compile(r"(?<![^\W_])(?P<number>\d+(?:\.\d+)?)_?(?P<unit>[mun]s)(?![^\W_])"), _with_unit),
    (re.compile(r"(?<![^/_-])\d+\.(?P<fraction>\d+)$"), _bare_seconds),
]


def _short_step_ns(times_ns: Iterable[int]) -> int:
    """The lower quartile, so that neither a repeated frame nor a pause counts."""
    steps = sorted(later - earlier for earlier, later in pairwise(sorted(times_ns)))
    return steps[len(steps) // 4] if steps else _SHORTEST_STEP_NS


def _words(text: str) -> str:
    return _SEPARATORS.sub(" ", _NUMBER.sub("", text)).strip()


def _recordings(names: Iterable[str], form: re.Pattern[str]) -> dict[tuple[str, ...], list[re.Match[str]]]:
    """Where the names have this form after their last slash, by their series."""
    matches = []
    for name in names:
        start = name.rfind("/") + 1
        if found := form.search(name, start):
            matches.append((name[:start], _SIZE.sub("", name[start : found.start()]), found))
    # A number before the time is a counter, unless several names share it, as they do a camera's.
    n_sharing = Counter((folder, before) for folder, before, _ in matches)
    recordings: dict[tuple[str, ...], list[re.Match[str]]] = {}
    for folder, before, found in matches:
        before = _SEPARATORS.sub(" ", before).strip() if n_sharing[folder, before] > 1 else _words(before)
        after = _words(_SIZE.sub("", found.string[found.end() :]))
        recordings.setdefault((folder, before, after), []).append(found)
    return recordings


def stamps_of(names: Iterable[str]) -> dict[str, Stamp]:
    """For those of the names that hold a time."""
    names = list(names)
    stamps: dict[str, Stamp] = {}
    for form, read in _FORMS:
        for series, recording in _recordings((name for name in names if name not in stamps), form).items():
            try:
                times_ns = read(recording)
            except ValueError:  # such as a thirteenth month
                continue
            if _short_step_ns(times_ns) >= _SHORTEST_STEP_NS:
                for found, time_ns in zip(recording, times_ns, strict=True):
                    stamps[found.string] = Stamp(time_ns, series, found.span())
    return stamps


def recording_of(name: str) -> str:
    """A frame's folder; or the one above, where each frame has a numbered folder, as in take/17/depth."""
    folder, _, last = name.rpartition("/")
    return folder.rpartition("/")[0] if last.lower() == DEPTH and folder[-1:].isdigit() else folder


def in_frame_order(names: Iterable[str]) -> list[str]:
    """Frame 9 comes before frame 10, and 0.25 seconds before 0.5."""
    names = list(names)
    stamps = stamps_of(names)

    def place(name: str) -> tuple[list[str | int], str]:
        text = name
        if stamp := stamps.get(name):
            text = f"{name[: stamp.span[0]]}{stamp.time_ns}{name[stamp.span[1] :]}"
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))], name

    return sorted(names, key=place)
