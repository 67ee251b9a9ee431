"""Handing arrays and numbers to kernels, and choosing the size of their grids."""

from typing import Any

import numpy as np

from gpuforest.backends.cuda.driver import CupyDriver
from gpuforest.core.arrays import Array, DeviceArray

WARP = 32
SHARED_BYTES = 48 << 10  # what every card gives a block without being asked


class Launcher:
    """Records are held on the card as rows of bytes, as CuPy has no structured arrays."""

    def __init__(self, driver: CupyDriver, block_threads: int) -> None:
        self.driver = driver
        self.xp = driver.xp
        self.block_threads = block_threads

    def put(self, array: Array) -> DeviceArray:
        array = np.ascontiguousarray(array)
        if array.dtype.names:
            array = array.view(np.uint8).reshape(len(array), array.dtype.itemsize)
        return self.driver.upload(array)

    def new_records(self, count: int, dtype: np.dtype[Any], is_zeroed: bool = False) -> DeviceArray:
        return (self.xp.zeros if is_zeroed else self.xp.empty)((count, dtype.itemsize), np.uint8)

    def spread(self, name: str, n_threads: int, *args: Any) -> None:
        """Launch at least `n_threads`, with no shared memory."""
        self.launch(name, -(-n_threads // self.block_threads), self.block_threads, 0, *args)

    def launch(self, name: str, blocks: int, threads: int, shared_bytes: int, *args: Any) -> None:
        """CuPy would pass a Python int as 64 bits, where the kernels take `int`."""
        if blocks:
            packed = [np.int32(arg) if isinstance(arg, int) else arg for arg in args]
            self.driver.launch(name, blocks, threads, shared_bytes, packed)
