"""Putting the emulated card under CuPy.

CuPy's compiled modules call CUDA through function pointers, which they take from capsules in its `runtime`
and `driver` modules when they are imported. Those pointers are replaced first, by C that calls Python.
"""

import ctypes
import re
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from cupy_backends.cuda.api import driver, runtime

from emulator.api import Api
from emulator.building import library
from emulator.card import Card
from emulator.memory import Allocation

_NO_DEVICE = 100
_PRELUDE = """
#include <stddef.h>
#include <stdint.h>
typedef void PyObject;
PyObject* PyObject_CallFunction(PyObject*, const char*, ...);
long long PyLong_AsLongLong(PyObject*);
double PyFloat_AsDouble(PyObject*);
void Py_DecRef(PyObject*);
"""
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


def put_under_cupy(card: Card) -> None:
    if "cupy" in sys.modules:
        raise RuntimeError("the emulated card must be installed before CuPy is imported")
    api = Api(card)
    capsules = {}
    for module in (runtime, driver):
        for name, capsule in module.__pyx_capi__.items():
            if hasattr(api, name):
                capsules[name] = module, capsule
    shims = library(_PRELUDE + "".join(_shim(name, capsule) for name, (_, capsule) in capsules.items()))
    for name, (module, capsule) in capsules.items():
        setattr(module, name, card.exclusive(getattr(api, name)))
        ctypes.py_object.in_dll(shims, f"python_{name}").value = getattr(module, name)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(getattr(module, name)))  # destructors call it to the end
        _set_pointer(capsule, getattr(shims, f"shim_{name}"))
    cupy = import_module("cupy")
    cupy.cuda.compiler._use_ptx = True
    cupy._core.set_routine_accelerators([])  # CUB comes compiled, so there is no PTX for it
    cupy._core.set_reduction_accelerators([])
    _allow_hiding(cupy, card)
    _watch_pools(cupy, api)
    _watch_raw_kernels(cupy, api)


def _shim(name: str, capsule: object) -> str:
    """A C function of the signature that names the capsule. A ctypes callback could not raise."""
    result, _, listed = _capsule_name(capsule).decode().rstrip(")").partition("(")
    declared = []
    formats = ""
    passed = ""
    for i, kind in enumerate(listed.split(", ") if listed != "void" else []):
        if "skip_dispatch" in kind:
            declared.append(f"int a{i}")
        elif "optional_args" in kind:  # how many are given, and then the one that there can be
            declared.append("int* optional")
        else:
            declared.append(f"{kind} a{i}")
            formats += "O" if "*" in kind else "L"
            passed += f", a{i}" if "*" in kind else f", (long long)a{i}"
    call = f'PyObject_CallFunction(python_{name}, "({formats})"{passed})'
    if "optional_args" in listed:
        longer = f'PyObject_CallFunction(python_{name}, "({formats}i)"{passed}, optional[1])'
        call = f"optional && optional[0] ? {longer} : {call}"
    if "*" in result:
        result = "PyObject*"
        body = f"return {call};"
    else:
        convert = "PyFloat_AsDouble" if "float" in result else "PyLong_AsLongLong"
        failure = -1 if re.fullmatch(r"int\s*", result) else 0
        body = f"PyObject* r = {call}; {result} v = r ? {convert}(r) : {failure}; Py_DecRef(r); return v;"
    return f"PyObject* python_{name}; {result} shim_{name}({', '.join(declared)}) {{ {body} }}\n"


def _allow_hiding(cupy: ModuleType, card: Card) -> None:
    """From the call with which a program opens a card, and not from CuPy itself."""

    unhidden = runtime.getDeviceProperties

    def properties(number: int) -> Any:
        if not card.is_visible:
            raise runtime.CUDARuntimeError(_NO_DEVICE)
        return unhidden(number)

    cupy.cuda.runtime.getDeviceProperties = properties


def _watch_pools(cupy: ModuleType, api: Api) -> None:
    """A pool cuts arrays from larger blocks and uses them again, so it alone knows their bounds and age."""
    blocks = api.card.memory.blocks

    def note_allocation(mem_ptr: int, size: int, **_: int) -> None:
        if block := blocks.around(mem_ptr):
            block.allocations.add(Allocation(mem_ptr, mem_ptr + size, block))

    def note_free(mem_ptr: int, **_: int) -> None:
        if (block := blocks.around(mem_ptr)) and (allocation := block.allocations.around(mem_ptr)):
            block.allocations.remove(allocation)

    members = {
        "name": "emulated card",
        "malloc_postprocess": staticmethod(api.card.exclusive(note_allocation)),
        "free_preprocess": staticmethod(api.card.exclusive(note_free)),
    }
    api.on_new_thread = type("Hook", (cupy.cuda.MemoryHook,), members)().__enter__


def _watch_raw_kernels(cupy: Any, api: Api) -> None:
    """CUDA is given bare addresses, so the arguments are noted on their way."""
    original = cupy.RawKernel

    def call(kernel: Any, grid: Any, block: Any, args: Any, **options: Any) -> None:
        api.thread.launching = kernel.code, args
        try:
            original.__call__(kernel, grid, block, args, **options)
        finally:
            api.thread.launching = None

    cupy.RawKernel = type("RawKernel", (original,), {"__call__": call})
