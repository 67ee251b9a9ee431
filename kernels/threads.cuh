// What threads and warps do together, which only a GPU has.
#pragma once
#include "layout.cuh"

// For a loop that turns only a few times, where unrolling would cost registers and gain nothing.
#define ROLLED _Pragma("unroll 1")

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

__device__ inline int64 thread_number() { return (int64)blockIdx.x * blockDim.x + threadIdx.x; }

// CUDA's 64-bit atomic add is unsigned, which in two's complement serves signed sums too.
__device__ inline void add_atomically(int64& sum, int64 amount) {
    atomicAdd(reinterpret_cast<uint64*>(&sum), (uint64)amount);
}

// Every lane must call this, and every lane gets the sum.
template <class T> __device__ inline T sum_over_warp(T value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

// A bit for each lane of the warp before this one.
__device__ inline unsigned lower_lanes() { return (1u << threadIdx.x % WARP) - 1; }
