"""How runs keep off each other's outputs.

A run that will write in a folder keeps a hidden folder there. It lists the names that the run will write, in
a file that stays locked while the run lives, and it holds files that are not yet in place. The next run
clears away what a killed one left.
"""

import json
import os
import secrets
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gpuforest.core.errors import InputError
from gpuforest.core.files import naming, try_lock

_PREFIX = ".gpuforest-run-"
_NAMES = "names"


@contextmanager
def _taking_turns(folder: Path) -> Iterator[None]:
    """So that of two runs which start together, one sees the other's claim whole, and only one gives way."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network file systems have no locks
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _is_running(place: Path) -> bool:
    """Raises OSError where that cannot be told."""
    try:
        if sys.platform == "win32":
            (place / _NAMES).unlink()  # which it refuses while the file is open
        else:
            import fcntl

            with (place / _NAMES).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):
        return True
    return False


def _shared_name(ours: Collection[str], theirs: Collection[str]) -> str | None:
    """A name that begins with a star stands for all that end as it does."""
    for one, other in ((ours, theirs), (theirs, ours)):
        endings = tuple(name[1:] for name in one if name.startswith("*"))
        if shared := next((name for name in other if name.endswith(endings)), None):
            return shared
    return min({*ours} & {*theirs}, default=None)


def _refuse_if_claimed(folder: Path, names: Collection[str], own: Collection[Path]) -> None:
    for place in folder.glob(_PREFIX + "[0-9a-f]" * 16):
        with suppress(OSError, json.JSONDecodeError):
            if place.resolve() in own:
                continue
            if not _is_running(place):
                shutil.rmtree(place)
            elif shared := _shared_name(names, json.loads((place / _NAMES).read_bytes())):
                path = folder if shared.startswith("*") else folder / shared
                raise InputError(f"another run is writing {path}; wait for it, or give this one another name")


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


@contextmanager
def claim(folder: Path, names: Collection[str], own: Collection[Path] = ()) -> Iterator[Path]:
    """Keeps other runs off these names below `folder`, and gives the hidden folder, which goes at the end.

    Raises InputError if another run has any of them. `own` are the hidden folders that this run has already.
    """
    real = folder.resolve()
    place = real / f"{_PREFIX}{secrets.token_hex(8)}"
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, [each for each in (real, *real.parents) if not each.exists()])
        stack.callback(shutil.rmtree, place, ignore_errors=True)
        with naming(folder / min(names) if len(names) == 1 and "*" not in min(names) else folder):
            real.mkdir(parents=True, exist_ok=True)
            with _taking_turns(real):
                _refuse_if_claimed(folder, names, own)
                place.mkdir(parents=True)
                (place / _NAMES).write_text(json.dumps([*names]))
                try_lock(stack.enter_context((place / _NAMES).open("r+b")))
        yield place
