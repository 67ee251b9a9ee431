"""The command's messages: flags in place of Python's keywords, and what to say when the system fails it."""

import errno
import io
import os
import re
import sys
from typing import Any, TextIO

from gpuforest.core.errors import DeviceError, InputError
from gpuforest.core.memory import process_caps

_KEYWORD = re.compile(r"`(\w+)(?:=([^`]*))?`")
_NAMED_OTHERWISE = {"client": "--scheduler", "n_frames": "--frames"}


def flags_by_keyword(command: Any) -> dict[str, str]:
    """From the Click group of subcommands. A subcommand's parameters are named as the library's are."""
    options = (each for sub in command.commands.values() for each in sub.params)
    return {each.name: each.opts[0] for each in options if each.opts[0].startswith("--")} | _NAMED_OTHERWISE


def with_flags(message: object, flags: dict[str, str]) -> str:
    """`max_depth` becomes --max-depth, `device='cpu'` becomes --device cpu, and `resume=True` --resume."""

    def as_flag(found: re.Match[str]) -> str:
        name, value = found.groups()
        if name not in flags:
            return found[0]
        return flags[name] if value in (None, "True") else f"{flags[name]} {_as_typed(value)}"

    return _KEYWORD.sub(as_flag, str(message))


def _as_typed(value: str) -> str:
    """A value with no quotes, unless a shell would need them."""
    return value[1:-1] if re.fullmatch(r"'[\w.,-]+'", value) else value


# By the keyword of the flag, so that a command advises only what it takes.
_TO_SAVE_MEMORY = {
    "memory": "set a budget with `memory`",
    "pixels": "lower `pixels`",
    "stride": "raise `stride`",
    "width": "lower `width` and `height`",
    "threads": "lower `threads`",
}


class _StandardFile(io.FileIO):
    """If it is closed or full, what is written is lost. Given an `error_name`, the first loss is raised."""

    error_name: str | None = None

    def write(self, content: Any) -> int | None:  # type: ignore[override]
        try:
            return super().write(content)
        except OSError as error:
            name = self.error_name
            self.error_name = None  # or Python would fail again as it exits, and change the exit code
            if name:
                raise OSError(error.errno, error.strerror, name) from error
            return len(content)


def _guarded(stream: TextIO | None, error_name: str | None) -> TextIO:
    if stream is None:
        return open(os.devnull, "w")
    if not isinstance(getattr(stream, "buffer", None), io.BufferedWriter | io.FileIO):  # a caller's stand-in
        return stream
    if sys.platform == "win32" and stream.isatty():  # its console is no ordinary file
        return stream
    stream.flush()
    file = _StandardFile(stream.fileno(), "w", closefd=False)
    file.error_name = error_name
    return io.TextIOWrapper(io.BufferedWriter(file), stream.encoding, line_buffering=True)


def guard_streams() -> None:
    """From here on, a failure of stdout is named, and one of stderr loses its lines but stops nothing."""
    sys.stdout = _guarded(sys.stdout, "stdout")
    sys.stderr = _guarded(sys.stderr, None)


def explain(error: Exception, keywords: set[str]) -> str | None:
    """What to tell the user of a command that takes `keywords`, or None for a fault of our own."""
    if isinstance(error, InputError | DeviceError):
        return str(error)
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        ways = [way for keyword, way in _TO_SAVE_MEMORY.items() if keyword in keywords]
        doing = "".join(f" {note}" for note in getattr(error, "__notes__", ()))
        if cap := process_caps().get("VmSize"):  # which counts mapped files, so a budget would not help
            return (
                f"out of memory{doing}, as this process is capped at {cap / 1e6:,.0f} MB of addresses, as by "
                "ulimit -v; raise that, or use fewer or smaller frames"
            )
        return f"out of memory{doing}; {', or '.join([*ways, 'use fewer or smaller frames'])}"
    if isinstance(error, OSError):
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
        way = "lower `threads`, or " if "threads" in keywords else ""
        return f"the system lets no more threads start; {way}raise its limit on memory or on processes"
    return None
