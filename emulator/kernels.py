"""Loading a kernel, checking a launch's limits and arguments, and running its grid."""

import ctypes
import re
import struct
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np

from emulator import ptx
from emulator.building import FOLDER, library
from emulator.instructions import c_name
from emulator.memory import Access, Allocation, Block, CardFault, Memory
from emulator.streams import Work

Dim = tuple[int, int, int]
DEFAULT_SHARED_BYTES = 48 << 10
MAX_SHARED_BYTES = 227 << 10
_TAG_SHIFT = 56
_UNTOUCHED = (1 << 64) - 1, 0
_DTYPES = {
    **{"signed char": "int8", "short": "int16", "int": "int32", "int64": "int64", "long long": "int64"},
    **{"unsigned char": "uint8", "unsigned short": "uint16", "unsigned": "uint32", "uint64": "uint64"},
    **{"float": "float32", "double": "float64"},
}


@cache
def _threads() -> ctypes.CDLL:
    threads = library((FOLDER / "threads.c").read_text(encoding="utf-8"), level=2, mode=ctypes.RTLD_GLOBAL)
    threads.run_grid.restype = ctypes.c_char_p
    threads.run_grid.argtypes = [ctypes.c_void_p] * 8
    return threads


@cache
def declared_dtypes(source: str, name: str) -> list[str | None]:
    """The type of each parameter or of its elements, where the source gives a plain number's."""
    source = re.sub(r"//.*|\\\n", "", source)
    found = re.search(rf"\bvoid[^;{{]*\b{name}\s*\(([^)]*)\)", source)
    macros = dict(re.findall(r"#define (\w+) (.*)", source))
    listed = found[1] if found else ""
    for _ in macros:  # one may use another
        listed = re.sub(r"\w+", lambda word: macros.get(word[0], word[0]), listed)
    types = (re.sub(r"\w+\s*$|\w+<|[>*]|const |__restrict__", "", each) for each in listed.split(","))
    return [_DTYPES.get(each.strip()) for each in types]


class Kernel:
    def __init__(self, module: str, name: str) -> None:
        self.name = name
        self.signature = ptx.signature(module, name)
        self.max_dynamic_shared_bytes = DEFAULT_SHARED_BYTES - self.signature.static_shared_bytes
        _threads()
        self._entry = getattr(library(module, ptx.translate), c_name(name))

    def check_limits(self, grid: Dim, block: Dim, shared_bytes: int) -> None:
        fits = min(*grid, *block) >= 1 and grid[0] < 1 << 31 and max(grid[1:]) < 1 << 16 and block[2] <= 64
        if (
            not fits
            or prod(block) > self.signature.max_threads
            or shared_bytes > self.max_dynamic_shared_bytes
        ):
            raise CardFault(f"{self.name}: {grid} × {block} with {shared_bytes} B is past the limits")

    def check_arguments(self, arguments: Sequence[Any], source: str) -> None:
        """CUDA is not told their sizes, and would read whatever lies beside one that is too small."""
        parameters = self.signature.parameters
        if len(arguments) != len(parameters):
            raise CardFault(f"{self.name} takes {len(parameters)} arguments, and was given {len(arguments)}")
        dtypes = dict(enumerate(declared_dtypes(source, self.name)))
        for i, (argument, parameter) in enumerate(zip(arguments, parameters, strict=True)):
            if _is_array(argument):
                fits = parameter.n_bytes == 8 and not parameter.is_float and argument.flags.c_contiguous
            elif isinstance(argument, int | float | np.generic | np.ndarray):
                argument = np.asarray(argument)
                fits = (argument.nbytes, argument.dtype.kind == "f") == (
                    parameter.n_bytes,
                    parameter.is_float,
                )
            else:
                continue
            is_address = argument.dtype.kind in "iu" and not argument.ndim and parameter.n_bytes == 8
            if not fits or not (is_address or argument.dtype == (dtypes.get(i) or argument.dtype)):
                raise CardFault(f"{self.name}: argument {i} has the wrong type, or is not contiguous")

    def launch(
        self,
        geometry: tuple[Dim, Dim, int],
        pointers: int,
        arguments: Sequence[Any],
        memory: Memory,
        instructions: Counter[str],
    ) -> Work:
        """`pointers` is the address of CUDA's list of arguments. `arguments` are Python's, where known."""
        grid, block, shared_bytes = geometry
        packed, arrays = self._pack(pointers, arguments, memory)

        def run() -> list[Access]:
            windows = _windows(arrays)
            blocks = _block_windows(tuple(memory.blocks.all))
            sizes = struct.pack("6I", *grid, *block)
            all_shared_bytes = self.signature.static_shared_bytes + shared_bytes
            fault = _threads().run_grid(
                *(self._entry, packed, sizes, all_shared_bytes),
                *(windows.ctypes.data, len(windows), blocks.ctypes.data, len(blocks)),
            )
            instructions[self.name] += ctypes.c_uint64.in_dll(_threads(), "n_instructions").value
            if fault:
                raise CardFault(f"{self.name}: {fault.decode()}")
            touched = windows[:, 4:].reshape(-1, 2).tolist()
            return [Access(start, end, bool(i % 2)) for i, (start, end) in enumerate(touched) if end]

        return Work(
            self.name, run, [allocation for *_, allocation in arrays], Counter(launches=1), [self.name]
        )

    def _pack(
        self, pointers: int, arguments: Sequence[Any], memory: Memory
    ) -> tuple[bytes, list[tuple[int, int, Allocation]]]:
        """The parameters with each pointer tagged, and the bounds that go with each tag.

        An array's own bounds are used where it is known, as it may be a slice of a larger workspace.
        """
        parameters = self.signature.parameters
        places = struct.unpack(f"{len(parameters)}Q", ctypes.string_at(pointers, 8 * len(parameters)))
        packed = bytearray()
        arrays = []
        for i, (parameter, place) in enumerate(zip(parameters, places, strict=True)):
            packed += bytes(parameter.offset - len(packed)) + ctypes.string_at(place, parameter.n_bytes)
            for offset in range(parameter.offset, len(packed) - 7, 8):
                (address,) = struct.unpack_from("Q", packed, offset)
                if not (allocation := memory.allocation_at(address)):
                    continue
                if arguments and _is_array(arguments[i]):
                    arrays.append((address, address + arguments[i].nbytes, allocation))
                else:
                    arrays.append((allocation.start, allocation.end, allocation))
                struct.pack_into("Q", packed, offset, address | len(arrays) << _TAG_SHIFT)
        return bytes(packed), arrays


def _is_array(argument: Any) -> bool:
    return hasattr(type(argument), "__cuda_array_interface__")


def _windows(arrays: list[tuple[int, int, Allocation]]) -> Any:
    """Rows of the `Window` in threads.c."""
    rows = []
    for start, end, allocation in arrays:
        is_aliased = sum(start < other[1] and other[0] < end for other in arrays) > 1
        rows.append((start, end, allocation.block.shadow_offset, is_aliased, *_UNTOUCHED, *_UNTOUCHED))
    return np.array(rows, np.uint64).reshape(-1, 8)


@lru_cache(1)
def _block_windows(blocks: tuple[Block, ...]) -> Any:
    rows = [(block.start, block.end, block.shadow_offset, True, *_UNTOUCHED, *_UNTOUCHED) for block in blocks]
    return np.array(rows, np.uint64)
