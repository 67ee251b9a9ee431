// What the kernels that find a frame's scene share. They run in this order: count_inliers, find_planes,
// count_heights and find_floor. The first and third have most of the work, and give a frame many blocks.
#pragma once
#include "scene.cuh"
#include "threads.cuh"

constexpr int PROPOSALS_IN_BLOCK = 9;  // of count_inliers
constexpr int BIN_BITS = HEIGHT_BITS / 2;  // the floor's height is found in two halves, by a radix select
constexpr int HEIGHT_BINS = 1 << BIN_BITS;
constexpr int NO_HEIGHT = -1;  // of an empty cell; the others count from -HEIGHT_LIMIT

// The cells of one frame.
struct Surfaces {
    Cells cells;
    Optics optics;
    In<float> fields;
    int64 frame;

    __device__ Vector point(int row, int column) const {
        return optics.point(column, row, cells.side, fields[cells.cell_at(frame, row, column) * N_FIELDS + DEPTH]);
    }

    __device__ Sample sample(int k) const {
        const Place place = lattice_place(cells, k);
        const Plane tangent = tangent_plane(fields, cells.cell_at(frame, place.row, place.column));
        return {place.column, place.row, point(place.row, place.column), tangent};
    }
};

// Zeros at the start of shared memory, for the block to add to. It ends with a barrier.
__device__ inline Shared<int> new_counts(int count) {
    Shared<int> counts = shared_array<int>();
    for (int i = threadIdx.x; i < count; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    return counts;
}

    // Each warp leaves its own sums, since shared memory adds 64 bits only by trying until no one is in the way.
    template <int COUNT> __device__ inline void add_over_block(int64 (&own)[COUNT]) {
        const int n_warps = blockDim.x / WARP;
        Shared<int64> sums = shared_array<int64>();
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const int64 amount = sum_over_warp(own[i]);
            if (threadIdx.x % WARP == 0) sums[threadIdx.x / WARP * COUNT + i] = amount;
            own[i] = 0;
        }
        __syncthreads();
#pragma unroll 1
        for (int warp = 0; warp < n_warps; ++warp) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i) own[i] += sums[warp * COUNT + i];
        }
        __syncthreads();
    }

constexpr int LANE_BINS = HEIGHT_BINS / WARP;

// The bin that holds a rank, and the rank within that bin.
struct Found { int bin, rank; };

// `rank_among(total)` gives the rank that is wanted. A warp shares the bins, and every lane gets the answer.
template <class Counts, class Rank> __device__ inline Found find_rank(const Counts& counts, Rank rank_among) {
    const int lane = threadIdx.x % WARP;
    int total = 0;
    for (int i = 0; i < LANE_BINS; ++i) total += counts[lane * LANE_BINS + i];
    int so_far = 0;
    for (int distance = 1; distance < WARP; distance *= 2) {
        const int others = __shfl_xor_sync(WHOLE_WARP, total, distance);
        so_far += lane & distance ? others : 0;
        total += others;
    }
    const int rank = rank_among(total);
    int bins_below = 0;
    int n_below = 0;
    for (int i = 0; i < LANE_BINS; ++i) {
        const int count = counts[lane * LANE_BINS + i];
        so_far += count;
        bins_below += so_far <= rank;
        n_below += so_far <= rank ? count : 0;
    }
    return {sum_over_warp(bins_below), rank - sum_over_warp(n_below)};
}
