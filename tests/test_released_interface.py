"""Programs written against a release keep working. The JSON file was taken from the release; only add to it.

It holds each public name under the module that defined it, with its arguments, and each command's flags.
"""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

import gpuforest as gf
from gpuforest.cli import build_app

RELEASED = json.loads(Path(__file__).with_name("released_interface.json").read_text())
SAME_DEFAULTS = {"resolution='1mm'": "resolution=0.001"}


def faults_in(arguments, function):
    now = inspect.signature(function).parameters
    in_order = [name for name, each in now.items() if each.kind <= each.VAR_POSITIONAL]
    released = arguments.split()
    by_keyword = False
    for place, argument in enumerate(released):
        name, has_default, _ = argument.lstrip("*").partition("=")
        if name and name not in now:
            yield f"{name} is gone"
        elif name and not by_keyword and "**" not in argument and in_order[place : place + 1] != [name]:
            yield f"{name} has moved"
        elif has_default:
            present = f"{name}={now[name].default!r}".replace(" ", "")
            if present not in (argument, SAME_DEFAULTS.get(argument)):
                yield f"{argument} is now {present}"
        by_keyword |= argument.startswith("*")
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
        name = place.partition(":")[2]
        if "." not in name and name != "evaluate_joints":
            assert name in gf.__all__
            assert getattr(gf, name) is found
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
