"""Programs that follow a release's manual keep working.

The JSON file holds each name that the manual shows, with its arguments, and each command's flags. Take one
out only with its upgrade step in CHANGELOG.md.
"""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

from gpuforest.cli import build_app

RELEASED = json.loads(Path(__file__).with_name("released_interface.json").read_text())


def faults_in(arguments, function):
    now = inspect.signature(function).parameters
    in_order = [name for name, each in now.items() if each.kind <= each.VAR_POSITIONAL]
    released = arguments.split()
    by_keyword = False
    for place, argument in enumerate(released):
        name, has_default, _ = argument.lstrip("*").partition("=")
        if argument.startswith("*"):  # its name is not the caller's concern
            by_keyword = True
        elif name not in now:
            yield f"{name} is gone"
        elif not by_keyword and in_order[place : place + 1] != [name]:
            yield f"{name} has moved"
        elif has_default:
            present = f"{name}={now[name].default!r}".replace(" ", "")
            if present != argument:
                yield f"{argument} is now {present}"
    names = {argument.lstrip("*").partition("=")[0] for argument in released}
    for name, each in now.items():
        is_needed = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if is_needed and name not in names:
            yield f"{name} is new, and has no default"


def test_names_keep_their_modules_and_arguments():
    faults = []
    for place, arguments in RELEASED["names"].items():
        found = resolve_name(place)
        if arguments is not None:
            faults += [f"{place}: {fault}" for fault in faults_in(arguments, found)]
    assert faults == []


@pytest.mark.parametrize(
    "changed", [lambda b, a=1: 0, lambda a, b=2: 0, lambda a: 0, lambda a, b=1, *, c: 0, lambda a, *, b=1: 0]
)
def test_a_break_would_be_noticed(changed):
    assert list(faults_in("a b=1", changed))


def test_commands_keep_their_flags():
    commands = typer.main.get_command(build_app()).commands
    for name, flags in RELEASED["flags"].items():
        now = {flag for each in commands[name].params for flag in (*each.opts, *each.secondary_opts)}
        assert set(flags.split()) <= now
