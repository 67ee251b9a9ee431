"""NVRTC compiles every kernel for four generations of card. It needs no driver."""

import importlib.util
import re

import numpy as np
import pytest

from gpuforest.backends import (
    appearance,
    arithmetic,
    bodies,
    coarse,
    layout,
    levels,
    refinement,
    samples,
    shape,
    unet,
)
from gpuforest.backends.cuda.sources import COMPILE_OPTIONS, KERNEL_FOLDER, kernel_names, kernel_source
from tests.needs import need

ADDED_BY_CUPY = "-ftz=true", "--device-as-default-execution-space"
# With 64 it could hold only one tree in flight for 32 classes. Two in 28 warps beat one in 32, on paper.
# `find_chests` is a single warp, so its registers keep no other from running.
MORE_REGISTERS = {"find_chests": 96, "label_frames": 72}
# A thread holds eight bins' sums, with eight loads in flight. Shared memory would allow few more blocks.
MORE_REGISTERS |= dict.fromkeys(("split_nodes", "split_from_histograms", "add_histograms"), 128)
MORE_REGISTERS |= {"make_shape_planes": 128}  # a chunk of large frames has few blocks, one for each


@pytest.mark.parametrize("architecture", ["sm_75", "sm_87", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", kernel_names())
def test_a_kernel_compiles_with_no_spill_or_warning(name, architecture):
    need(importlib.util.find_spec("cupy"), "CuPy is not installed")
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(kernel_source(name), f"{name}.cu", [], [])
    options = [*COMPILE_OPTIONS, *ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v"]
    try:
        nvrtc.compileProgram(program, options)
    finally:
        report = nvrtc.getProgramLog(program)
        print(report)
    assert f"Compiling entry function '{name}' for '{architecture}'" in report
    assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
    assert "warning" not in report
    most = max(MORE_REGISTERS.get(name, 64), 64 if architecture == "sm_90" else 96)
    assert int(re.search(r"Used (\d+) registers", report)[1]) <= most


@pytest.mark.parametrize("name", kernel_names())
def test_a_kernel_rounds_each_float_operation_as_a_cpu_does(name):
    """PTX lets the driver fuse a product with a sum unless they name their rounding, as in `mul.rn.f32`."""
    need(importlib.util.find_spec("cupy"), "CuPy is not installed")
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(kernel_source(name), f"{name}.cu", [], [])
    nvrtc.compileProgram(program, [*COMPILE_OPTIONS, *ADDED_BY_CUPY, "-arch=compute_75"])
    ptx = nvrtc.getPTX(program).decode()
    assert f".entry {name}(" in ptx
    found = set(re.findall(r"\b(?:add|sub|mul|mad|fma|div|rcp|r?sqrt)\.\S*f(?:32|64)\b", ptx))
    assert all(re.match(r"(add|sub|mul|div|rcp|sqrt)\.rn\.", each) for each in found), found


def test_the_headers_hold_the_same_constants_as_python():
    text = "".join(header.read_text() for header in KERNEL_FOLDER.glob("*.cuh"))
    modules = appearance, arithmetic, bodies, coarse, layout, levels, refinement, samples, shape, unet
    python = {name: value for module in modules for name, value in vars(module).items()}
    shared = {
        name: value
        for name, value in re.findall(r"constexpr \w+ ([A-Z_0-9]+) = (\S+);", text)
        if name in python
    }
    assert len(shared) > 10
    for name, text in shared.items():
        value = eval(text.removesuffix("f"))
        assert python[name] == (np.float32(value) if isinstance(python[name], np.float32) else value), name
