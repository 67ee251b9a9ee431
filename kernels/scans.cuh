// Running sums: over a warp's lanes, over a block's threads, and over an array that many blocks write.
// They are unsigned, so the difference of two is right even if they have wrapped around.
#pragma once
#include "threads.cuh"

constexpr int MOST_TILES = 1024;
constexpr int TILE_STARTS_AT = WARP * sizeof(unsigned);  // in shared memory, after the warps' totals
constexpr int TILE_STARTS_BYTES = MOST_TILES * sizeof(unsigned);

struct Running { unsigned before, total; };

// Within each group of `n_lanes` neighbours, a power of two. Every lane of the warp must call this.
__device__ inline Running scan_lanes(unsigned own, int n_lanes = WARP) {
    Running sums = {0, own};
    ROLLED for (int distance = 1; distance < n_lanes; distance *= 2) {
        const unsigned other = __shfl_xor_sync(WHOLE_WARP, sums.total, distance);
        if (threadIdx.x & distance) sums.before += other;
        sums.total += other;
    }
    return sums;
}

// Calls `emit(i, sum)` with the sum of `value(j)` for all j below i, and returns the sum of all `count`.
// Every thread must call this. Barriers come before and after.
template <class Value, class Emit> __device__ __forceinline__ unsigned scan_block(int count, Value value, Emit emit) {
    const Shared<unsigned> warp_totals = shared_array<unsigned>();
    const int share = (count + blockDim.x - 1) / blockDim.x;
    const int start = threadIdx.x * share;
    const int stop = min(start + share, count);
    __syncthreads();
    unsigned own = 0;
    for (int i = start; i < stop; ++i) own += value(i);
    const Running lanes = scan_lanes(own);
    if (threadIdx.x % WARP == 0) warp_totals[threadIdx.x / WARP] = lanes.total;
    __syncthreads();
    Running sums = {lanes.before, 0};
    ROLLED for (unsigned warp = 0; warp < blockDim.x / WARP; ++warp) {
        if (warp < threadIdx.x / WARP) sums.before += warp_totals[warp];
        sums.total += warp_totals[warp];
    }
    for (int i = start; i < stop; ++i) {
        const unsigned amount = value(i);
        emit(i, sums.before);
        sums.before += amount;
    }
    __syncthreads();
    return sums.total;
}

// The block that writes a tile of an array leaves the running sums within it, and its total. Each block that
// reads the array adds those few totals up for itself, which spares a launch between the two.
struct TiledSums {
    In<unsigned> within;
    Shared<unsigned> tile_starts;
    int tile_bits;

    __device__ unsigned before(int64 i) const { return tile_starts[i >> tile_bits] + within[i]; }
};

// Every thread must call this. Each array that a kernel reads takes its own `slot` of shared memory.
__device__ inline TiledSums tiled_sums(In<unsigned> within, In<unsigned> totals, int n_tiles, int tile_bits, int slot) {
    const Shared<unsigned> starts = shared_array<unsigned>(TILE_STARTS_AT + slot * TILE_STARTS_BYTES);
    scan_block(n_tiles, [&](int tile) { return totals[tile]; }, [&](int tile, unsigned sum) { starts[tile] = sum; });
    return {within, starts, tile_bits};
}
