"""`log` and `exp` from float64 + − × ÷ in a written order, because platforms' own differ in the last bit."""

import math
from functools import cache

import numpy as np

from gpuforest.backends.layout import CERTAIN, LARGEST_GAP, SCORE_STEP, Array

LN2 = 0.6931471805599453
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
LOG_TERMS = 10
EXP_TERMS = 14
XLOGX_TABLE_SIZE = 1 << 16


def log(x: Array) -> Array:
    """Natural logarithm of positive, normal numbers: x = m·2^e, and log m = 2·atanh((m − 1)/(m + 1))."""
    bits = np.asarray(x, np.float64).view(np.int64)
    exponent = (bits - SQRT_HALF_BITS) >> 52
    mantissa = (bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = np.zeros_like(s)
    for term in range(LOG_TERMS - 1, -1, -1):
        series = series * square + 2.0 / (2 * term + 1)
    return exponent * LN2 + s * series


def exp(x: Array) -> Array:
    """e^x for |x| under 700."""
    exponent = np.rint(x / LN2)
    rest = x - exponent * LN2
    series = np.zeros_like(rest)
    for term in range(EXP_TERMS - 1, -1, -1):
        series = series * rest + 1.0 / math.factorial(term)
    return np.ldexp(series, exponent.astype(np.int32))


def xlogx(count: Array) -> Array:
    """n·log n of non-negative integers, with 0 at 0."""
    return count * log(np.maximum(count, 1))


@cache
def xlogx_table() -> Array:
    """`xlogx` of small counts. It only saves time: computing an entry gives the same bits."""
    return xlogx(np.arange(XLOGX_TABLE_SIZE))


@cache
def softmax_table() -> Array:
    """A class's evidence by how far its score lies below the best. Only the best itself is CERTAIN."""
    table = np.maximum(np.rint(CERTAIN * exp(-SCORE_STEP * np.arange(LARGEST_GAP + 1))), 1)
    return table.astype(np.int32)
