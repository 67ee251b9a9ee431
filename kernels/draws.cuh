// The counter-based random numbers of gpuforest/core/draws.py.
#pragma once
#include "layout.cuh"

enum Purpose { LEFT = 6, RIGHT = 7, CANDIDATES = 8, SUBSAMPLE = 9 };

__device__ inline uint64 derive(uint64 key, int64 counter) {
    uint64 bits = key + (uint64)(counter + 1) * 0x9E3779B97F4A7C15ull;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBull;
    return bits ^ (bits >> 31);
}

__device__ inline int below(uint64 bits, int limit) { return (int)((bits >> 32) * (uint64)limit >> 32); }
