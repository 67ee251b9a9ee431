"""Showing the library's messages with flags in place of Python's keywords."""

import re
from typing import Any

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
