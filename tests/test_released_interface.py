"""Programs written against a release keep working. The JSON file was taken from the release; only add to it.

It holds each public name under the module that defined it, with its arguments, and each command's flags.
"""

import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

import gpuforest as gf
from gpuforest.aliases import MOVED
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


@pytest.mark.parametrize("old", MOVED)
def test_an_old_path_is_the_moved_module_in_a_fresh_program(old):
    script = f"import {old}, {MOVED[old]}; assert {old} is {MOVED[old]}; print({old}.__spec__.name)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == MOVED[old]


def test_a_pickle_that_names_an_old_path_loads():
    assert pickle.loads(b"cgpuforest.metrics\nReport\n.") is gf.Report


def test_errors_is_there_without_importing_it():
    script = "import gpuforest as gf; assert gf.errors.InputError is gf.InputError"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
