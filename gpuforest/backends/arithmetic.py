"""Logarithms and `exp` from + − × ÷ in a written order, because platforms' own differ in the last bit."""

import math
from functools import cache

import numpy as np

from gpuforest.backends.layout import CERTAIN, LARGEST_GAP, SCORE_STEP
from gpuforest.core.arrays import Array

LN2 = 0.6931471805599453
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
LOG_TERMS = 10
EXP_TERMS = 14
LOG_LEVELS = 1 << 16  # probabilities are rounded to this many levels for `log_table`

FLOAT_ONE_BITS = 0x3F800000
FRACTION_MASK = 0x7FFFFF
FRACTION_STEP = 2.0**-23
LOG2_TERMS = 0.441917, -0.267179, 0.148427, -0.045149  # fitted for the least largest error
LEAST_SHARE = 1e-30  # added to a divisor that may be zero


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


def xlog2x(share: Array) -> Array:
    """x·log₂x of float32 numbers that are zero or normal, in float32. The logarithm is good to 0.00002.

    A float's bits are its logarithm, drawn as a straight line between powers of two. A polynomial that
    vanishes at both ends bends that line, so the result has no jumps.
    """
    bits = share.view(np.int32)
    linear = (bits - FLOAT_ONE_BITS).astype(np.float32) * FRACTION_STEP
    t = (bits & FRACTION_MASK).astype(np.float32) * FRACTION_STEP
    bend = ((t * LOG2_TERMS[3] + LOG2_TERMS[2]) * t + LOG2_TERMS[1]) * t + LOG2_TERMS[0]
    return share * (linear + (t - t * t) * bend)


@cache
def log_table() -> Array:
    """The logarithm of each of the LOG_LEVELS + 1 levels of probability, in multiples of SCORE_STEP."""
    proba = np.maximum(np.arange(LOG_LEVELS + 1), 0.5) / LOG_LEVELS
    return np.rint(log(proba) / SCORE_STEP).astype(np.int32)


@cache
def softmax_table() -> Array:
    """A class's evidence by how far its score lies below the best. Only the best itself is CERTAIN."""
    table = np.maximum(np.rint(CERTAIN * exp(-SCORE_STEP * np.arange(LARGEST_GAP + 1))), 1)
    return table.astype(np.int32)
