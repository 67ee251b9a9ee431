// The highest few of many keys, by a radix select that a whole block shares.
#pragma once
#include "threads.cuh"

constexpr int DIGIT_BITS = 4;
constexpr int N_DIGITS = 1 << DIGIT_BITS;
constexpr int SELECT_COUNTERS = 32 / DIGIT_BITS * N_DIGITS;

// Calls `emit(index, place)` for each of `n_keys` keys, none negative, from the first warp. `place` counts
// the `keep` highest in their own order, and is -1 for the others. The earliest wins a tie.
// Every thread must call this. It begins with a barrier, and the caller must put one before `counters` or
// `keys` are used again.
template <class Emit>
__device__ __forceinline__ void select_highest(Shared<int> keys, int n_keys, int keep, Shared<int> counters, Emit emit) {
    ROLLED for (int i = threadIdx.x; i < SELECT_COUNTERS; i += blockDim.x) counters[i] = 0;
    __syncthreads();

    // Find the lowest key that is kept, a digit at a time, and how many of its equals are.
    int lowest = 0;
    int n_tied = keep;
    for (int shift = 32 - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        const int first = shift / DIGIT_BITS * N_DIGITS;
        ROLLED for (int i = threadIdx.x; i < n_keys; i += blockDim.x) {
            const int digit = (keys[i] ^ lowest) >> shift;  // too large, unless the higher digits match
            if (digit < N_DIGITS) atomicAdd(&counters[first + digit], 1);
        }
        __syncthreads();
        int digit = N_DIGITS - 1;
        ROLLED for (; digit > 0 && counters[first + digit] < n_tied; --digit) n_tied -= counters[first + digit];
        lowest |= digit << shift;
    }

    if (threadIdx.x >= WARP) return;
    int n_kept = 0;
    ROLLED for (int start = 0; start < n_keys; start += WARP) {
        const int i = start + threadIdx.x;
        const int key = i < n_keys ? keys[i] : -1;
        const unsigned tied = __ballot_sync(WHOLE_WARP, key == lowest);
        const bool is_kept = key > lowest || (key == lowest && __popc(tied & lower_lanes()) < n_tied);
        const unsigned kept = __ballot_sync(WHOLE_WARP, is_kept);
        if (i < n_keys) emit(i, is_kept ? n_kept + __popc(kept & lower_lanes()) : -1);
        n_tied -= __popc(tied);
        n_kept += __popc(kept);
    }
}
