"""Arrays that come from other libraries, such as PyTorch and JAX, and results that go back to them."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.cupy_import import import_cupy
from gpuforest.core.arrays import Array, DeviceArray

_DLPACK_CUDA_TYPES = 2, 13  # a card's own memory, and managed memory
_ALIGNMENT_BYTES = 64  # JAX copies a host array that starts anywhere else


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    if hasattr(array, "__dlpack_device__"):
        try:
            return array.__dlpack_device__()[0] in _DLPACK_CUDA_TYPES
        except (BufferError, ValueError):  # a device that DLPack cannot name, or several
            return False
    return hasattr(array, "__cuda_array_interface__")


def is_borrowed(array: Any, xp: ModuleType) -> bool:
    """Whether this is another library's GPU array, whose owner knows nothing of the work that we queue."""
    return not isinstance(array, xp.ndarray) and hasattr(array, "__dlpack__") and is_on_gpu(array)


def view_on_gpu(array: Any, xp: ModuleType) -> DeviceArray:
    """Any library's GPU array as one of `xp`'s, with no copy.

    DLPack has the owner make the current stream wait for the array. PyTorch's
    `__cuda_array_interface__` names no stream, so that is only for libraries that have nothing else.
    """
    return xp.from_dlpack(_without_gradient(array)) if is_borrowed(array, xp) else xp.asarray(array)


def view_on_host(array: Any) -> Array:
    """Any library's host array, or a list of them, as a NumPy array."""
    if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        return np.from_dlpack(array)
    return np.asarray(_without_gradient(array))


def copy_from_gpu(array: Any) -> Array:
    """Any library's GPU array as a NumPy array. Its owner copies it if it can, as CuPy may be missing."""
    if hasattr(array, "get"):
        return np.asarray(array.get())
    if hasattr(array, "__dlpack__"):
        try:
            return np.from_dlpack(_without_gradient(array), device="cpu")
        except (BufferError, RuntimeError, TypeError, ValueError):
            pass  # only since DLPack 1.0 can an owner be asked for a copy
    return np.asarray(view_on_gpu(array, import_cupy()).get())


def _without_gradient(array: Any) -> Any:
    """PyTorch will not share a tensor that is part of a gradient's graph, and NumPy has no bfloat16."""
    array = array.float() if str(getattr(array, "dtype", "")) == "torch.bfloat16" else array
    return array.detach() if getattr(array, "requires_grad", False) else array


def new_aligned(shape: tuple[int, ...], dtype: Any, allocate: Callable[..., Array] = np.empty) -> Array:
    """A host array that any library can take without a copy. `allocate` is `np.empty` or `np.zeros`."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = allocate(n_bytes + _ALIGNMENT_BYTES, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT_BYTES
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


def aligned_copy(array: Array) -> Array:
    copy = new_aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


def aligned(array: Array) -> Array:
    """`array` itself, if any library can already take it without a copy."""
    is_aligned = array.flags.c_contiguous and array.ctypes.data % _ALIGNMENT_BYTES == 0
    return array if is_aligned else aligned_copy(array)
