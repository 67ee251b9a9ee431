"""Random numbers as a pure function of a key and a counter, so no result depends on the order of work."""

from enum import IntEnum

import numpy as np

from gpuforest.core.arrays import Array


class Purpose(IntEnum):
    """Keeps apart the draws that are made from one key. Changing a number changes every model."""

    TREE = 1
    FEATURES = 2
    PIXELS = 3
    BOOTSTRAP = 4
    ROOT = 5
    LEFT = 6
    RIGHT = 7
    CANDIDATES = 8
    SUBSAMPLE = 9
    AUGMENT = 10
    HOLD_OUT = 11
    POOL = 12


def derive(key: Array | int, *counters: Array | int) -> Array:
    """64 random bits for each key and counter, by SplitMix64. Arguments broadcast; at least 1-D."""
    bits = np.array(key, np.uint64, ndmin=1)
    for counter in counters:
        bits = bits + (np.array(counter, ndmin=1).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> 30
        bits *= np.uint64(0xBF58476D1CE4E5B9)
        bits ^= bits >> 27
        bits *= np.uint64(0x94D049BB133111EB)
        bits ^= bits >> 31
    return bits


def below(bits: Array, limit: Array | int) -> Array:
    """Integers from 0 up to `limit`, which is under 2^32."""
    return (((bits >> 32) * np.asarray(limit).astype(np.uint64)) >> 32).astype(np.int64)


def uniform(bits: Array) -> Array:
    """Floats from 0 up to 1."""
    return (bits >> 11) * 2.0**-53
