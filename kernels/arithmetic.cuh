// The logarithm of gpuforest/backends/arithmetic.py, step for step. It needs --fmad=false.
#pragma once
#include "layout.cuh"

constexpr double LN2 = 0.6931471805599453;
constexpr int64 SQRT_HALF_BITS = 0x3FE6A09E667F3BCD;
constexpr int LOG_TERMS = 10;
constexpr int XLOGX_TABLE_SIZE = 65536;

__device__ inline double minus_infinity() { return __longlong_as_double((int64)0xFFF0000000000000ull); }

// The table spares most of the double arithmetic, which consumer cards do slowly.
__device__ inline double xlogx(int64 count, In<double> table) {
    if (count < XLOGX_TABLE_SIZE) return table[count];
    const int64 bits = __double_as_longlong((double)count);
    const int64 exponent = (bits - SQRT_HALF_BITS) >> 52;
    const double mantissa = __longlong_as_double(bits - (exponent << 52));
    const double s = (mantissa - 1.0) / (mantissa + 1.0);
    const double square = s * s;
    double series = 0.0;
#pragma unroll
    for (int term = LOG_TERMS - 1; term >= 0; --term) series = series * square + 2.0 / (2 * term + 1);
    return (double)count * ((double)exponent * LN2 + s * series);
}
