"""How much memory this process can still have: under its container's limit, its own, and the machine's."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT = Path("/")
# For each version of control groups: its folder, the files of limits, and what in memory.stat cannot be
# dropped to make room, as cached files can.
_VERSION_1 = "sys/fs/cgroup/memory", ("memory.limit_in_bytes",), "total_rss|total_shmem"
_VERSION_2 = "sys/fs/cgroup", ("memory.max", "memory.high"), "anon|shmem"
_NO_LIMIT = 2**60  # version 1 gives a number beyond this


def _sum_of(names: str, file: Path) -> int:
    """Of the numbers on the lines with these names, or 0 on a system that has no such file."""
    with suppress(OSError):
        return sum(map(int, re.findall(rf"^(?:{names}):?\s+(\d+)", file.read_text(), re.MULTILINE)))
    return 0


def _container_rooms() -> Iterator[int]:
    """A group is bound by every group above it. Inside a container, only the top one may be there."""
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            top, limits, held = _VERSION_1 if controllers else _VERSION_2
            own = Path(path.lstrip("/"))
            for folder in (_ROOT / top / each for each in (own, *own.parents)):
                for name in limits:
                    with suppress(OSError, ValueError):  # "max" is no limit
                        if (limit := int((folder / name).read_text())) < _NO_LIMIT:
                            yield limit - _sum_of(held, folder / "memory.stat")


def process_caps() -> dict[str, int]:
    """Those of `ulimit -v` and `ulimit -d` that are set, in bytes, by the name of what each one counts."""
    if sys.platform == "win32":
        return {}
    import resource

    kinds = {"VmSize": resource.RLIMIT_AS, "VmData": resource.RLIMIT_DATA}
    caps = {name: resource.getrlimit(kind)[0] for name, kind in kinds.items()}
    return {name: cap for name, cap in caps.items() if cap != resource.RLIM_INFINITY}


def room_under_limits() -> int | None:
    """The bytes that can still be taken, or None if neither the container nor the process has a limit."""
    status = _ROOT / "proc/self/status"
    rooms = [cap - 1024 * _sum_of(name, status) for name, cap in process_caps().items()]
    return min([*rooms, *_container_rooms()], default=None)


def fits_in_memory(n_bytes: int) -> bool:
    """Whether this much leaves most of the memory free. Windows does not say, but can page."""
    if not hasattr(os, "sysconf"):
        return True
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    room = room_under_limits()
    return 3 * n_bytes < (machine if room is None else min(machine, room))
