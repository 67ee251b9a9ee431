"""What a first command has to compile, which is seen from the signatures that a new process loads."""

import json
import subprocess
import sys

import pytest

from gpuforest.backends.cpu import compiling
from gpuforest.backends.cpu.backend import CpuBackend
from gpuforest.cli import precompile

_LIST_SIGNATURES = """
import atexit, gc, json, sys
from numba.core.dispatcher import Dispatcher

@atexit.register
def report():
    kernels = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    print(json.dumps({
        f"{each.py_func.__module__}.{each.py_func.__name__}": sorted(map(str, each.signatures))
        for each in kernels if each.signatures and not each.targetoptions.get("no_cpython_wrapper")
    }))
"""
_COMMAND = "from gpuforest.cli import main; main(sys.argv[1:])"
_CHILD = "from gpuforest.cli.precompile import run; run(sys.argv[1:])"


def signatures(program, *args):
    command = [sys.executable, "-c", _LIST_SIGNATURES + program, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("name", "job", "module"),
    [
        ("train", "training", "screening"),
        ("label", "labelling", "walk"),
        ("track", "tracking", "body_kernels"),
    ],
)
def test_a_command_needs_one_signature_of_each_kernel_and_the_child_compiles_no_other(
    name, job, module, shapes_folder, forest_file, tmp_path
):
    inputs = [forest_file, shapes_folder] if name == "label" else [shapes_folder]
    needed = signatures(_COMMAND, name, *inputs, "-o", tmp_path / "out", "--device", "cpu")
    assert {kernel: each for kernel, each in needed.items() if len(each) > 1} == {}
    ahead = signatures(_CHILD, job)
    assert any(f".cpu.{module}." in kernel for kernel in ahead.keys() & needed.keys())
    assert {kernel: each for kernel, each in ahead.items() if needed.get(kernel, each) != each} == {}


@pytest.mark.parametrize(("is_missing", "threads", "n_children"), [(True, 2, 1), (True, 1, 0), (False, 2, 0)])
def test_a_child_is_started_only_for_an_empty_cache_and_a_second_thread(
    is_missing, threads, n_children, monkeypatch
):
    ends = []
    monkeypatch.setattr(compiling, "is_missing", lambda kernel: is_missing)
    monkeypatch.setattr(precompile, "usable_cores", lambda: 2)
    monkeypatch.setattr(precompile.atexit, "register", ends.append)
    monkeypatch.setattr(precompile, "_begun", set())
    for _ in range(2):
        precompile.precompile(CpuBackend(threads), "training")
    waits = [end for end in ends if end.__name__ == "wait"]
    assert [wait() for wait in waits] == [0] * n_children
