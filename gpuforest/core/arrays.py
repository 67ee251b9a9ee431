"""The two kinds of array: NumPy's on the host, and a backend's own on its device."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DeviceArray: TypeAlias = Any  # whatever the backend's `put` returns


def count_within(counts: Array) -> Array:
    """0, 1, …, n − 1 for each n in `counts`, joined."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def unit_vectors(vectors: Array) -> Array:
    """Along the last axis. A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)
