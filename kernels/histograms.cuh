// A node's thresholds and histograms, for as many candidates at a time as a block has room for.
//
// A thread owns OWN_BINS neighbouring bins of one candidate, so a candidate with more takes a group of
// neighbouring lanes. A cell is one bin of one candidate: the owner's number, plus SEARCH_THREADS for each of
// its earlier bins. Bins past the round's last stay empty. The block's size must be a power of two.
#pragma once
#include "node_rows.cuh"

constexpr int ROWS_IN_FLIGHT = 4;  // whose loads a thread issues together
constexpr int NO_PIVOT = MAX_RESPONSE + 1;

using OwnBins = int[OWN_BINS];

struct Columns {
    int group_bits;  // of the lanes that a candidate takes
    int width_bits;  // of the candidates that the block takes at a time
    int n_candidates;

    __device__ explicit Columns(const Round& round) : n_candidates(round.n_candidates) {
        group_bits = 64 - __clzll((round.n_bins - 1) / OWN_BINS);
        const int wanted_bits = max(64 - __clzll(n_candidates - 1), 5 - group_bits);  // owners are whole warps
        width_bits = min(wanted_bits, __ffs(blockDim.x) - 1 - group_bits);
    }

    __device__ int n_lanes() const { return 1 << group_bits; }
    __device__ int width() const { return 1 << width_bits; }
    __device__ bool is_owner() const { return threadIdx.x >> group_bits < width(); }
    __device__ int lane() const { return threadIdx.x & (n_lanes() - 1); }
    __device__ int bin(int own) const { return lane() * OWN_BINS + own; }

    // Columns past the last candidate repeat it.
    __device__ bool repeats(int first) const { return first + (int)(threadIdx.x >> group_bits) >= n_candidates; }
    __device__ int owned(int first) const { return min(first + (int)(threadIdx.x >> group_bits), n_candidates - 1); }

    // In counting, threads share each candidate's rows, and a warp probes around one or two pixels.
    __device__ int counted_column() const { return threadIdx.x & (width() - 1); }
    __device__ int counted(int first) const { return min(first + counted_column(), n_candidates - 1); }
};

__device__ inline int own_cell(int own) { return own * SEARCH_THREADS + threadIdx.x; }

// Counts start as zeros, and whoever reads one leaves a zero.
__device__ inline void clear_counts() {
    for (int cell = threadIdx.x; cell < N_SLOTS * CELLS; cell += blockDim.x) counts()[cell] = 0;
}

__device__ inline int take_count(int slot, int own) {
    const int count = counts()[slot * CELLS + own_cell(own)];
    counts()[slot * CELLS + own_cell(own)] = 0;
    return count;
}

// One step of a bitonic sort, between the bins whose numbers differ by `mask`.
template <int MASK> __device__ __forceinline__ void order_pairs(OwnBins& values) {
    UNROLLED for (int i = 0; i < OWN_BINS; ++i) {
        if (i > (i ^ MASK)) continue;
        const int lower = min(values[i], values[i ^ MASK]);
        values[i ^ MASK] = max(values[i], values[i ^ MASK]);
        values[i] = lower;
    }
}

// The same between lanes.
template <int MASK> __device__ __forceinline__ void order_lanes(OwnBins& values, int lane_mask) {
    const bool keeps_lower = threadIdx.x < (threadIdx.x ^ lane_mask);
    OwnBins others;
    UNROLLED for (int i = 0; i < OWN_BINS; ++i) others[i] = __shfl_xor_sync(WHOLE_WARP, values[i ^ MASK], lane_mask);
    UNROLLED for (int i = 0; i < OWN_BINS; ++i) values[i] = keeps_lower ? min(values[i], others[i]) : max(values[i], others[i]);
}

__device__ __forceinline__ void sort_group(OwnBins& values, int n_lanes) {
    static_assert(OWN_BINS == 8);
    order_pairs<1>(values);
    order_pairs<3>(values);
    order_pairs<1>(values);
    order_pairs<7>(values);
    order_pairs<2>(values);
    order_pairs<1>(values);
    ROLLED for (int size = 2; size <= n_lanes; size *= 2) {
        order_lanes<7>(values, size - 1);
        ROLLED for (int distance = size / 4; distance > 0; distance /= 2) order_lanes<0>(values, distance);
        order_pairs<4>(values);
        order_pairs<2>(values);
        order_pairs<1>(values);
    }
}

// Puts each threshold midway between a pivot and the next larger. `pivot(bin)` is the owned candidate's response
// at that bin's pivot row, or anything for a bin past the last. Owners call this, and a barrier must follow.
template <class Pivot> __device__ __forceinline__ void set_thresholds(const Columns& columns, int n_bins, Pivot pivot) {
    OwnBins pivots;
    UNROLLED for (int i = 0; i < OWN_BINS; ++i) pivots[i] = pivot(columns.bin(i));
    UNROLLED for (int i = 0; i < OWN_BINS; ++i) pivots[i] = columns.bin(i) < n_bins ? pivots[i] : NO_PIVOT;
    sort_group(pivots, columns.n_lanes());
    int larger = NO_PIVOT;
    ROLLED for (int lane_mask = 1; lane_mask < columns.n_lanes(); ++lane_mask) {
        UNROLLED for (int i = 0; i < OWN_BINS; ++i) {
            const int other = __shfl_xor_sync(WHOLE_WARP, pivots[i], lane_mask);
            if (other > pivots[OWN_BINS - 1]) larger = min(larger, other);
        }
    }
    UNROLLED for (int i = OWN_BINS - 1; i >= 0; --i) {
        if (i + 1 < OWN_BINS && pivots[i + 1] > pivots[i]) larger = pivots[i + 1];
        const int midway = larger == NO_PIVOT ? pivots[i] : (pivots[i] + larger) >> 1;
        thresholds()[own_cell(i)] = columns.bin(i) < n_bins - 1 ? midway : MAX_RESPONSE;
    }
}

// Adds the stats of COUNT staged rows, `step` apart, each to the first cell whose threshold it does not exceed.
template <int COUNT, class Respond>
__device__ __forceinline__ void count_staged(const Columns& columns, bool has_gradients, Shared<Row> rows, int step, Respond respond) {
    int values[COUNT];
    Shared<int> cells[COUNT];  // among the thresholds, so that each step of the search is one load at a fixed offset
    UNROLLED for (int k = 0; k < COUNT; ++k) {
        values[k] = respond(Row(rows[k * step]));
        cells[k] = thresholds() + (columns.counted_column() << columns.group_bits);
    }
    ROLLED for (int lanes = columns.n_lanes() / 2; lanes > 0; lanes /= 2) {
        UNROLLED for (int k = 0; k < COUNT; ++k) {
            if (values[k] > cells[k][lanes - 1 + (OWN_BINS - 1) * SEARCH_THREADS]) cells[k] += lanes;
        }
    }
    UNROLLED for (int k = 0; k < COUNT; ++k) {
        UNROLLED for (int bins = OWN_BINS / 2; bins > 0; bins /= 2) {
            if (values[k] > cells[k][(bins - 1) * SEARCH_THREADS]) cells[k] += bins * SEARCH_THREADS;
        }
    }
    constexpr int TO_COUNTS = (COUNTS_AT - THRESHOLDS_AT) / (int)sizeof(int);
    UNROLLED for (int k = 0; k < COUNT; ++k) {
        const Row& row = rows[k * step];
        atomicAdd(&cells[k][TO_COUNTS + row.first_cell], row.stats[WEIGHT]);
    }
    if (!has_gradients) return;
    UNROLLED for (int k = 0; k < COUNT; ++k) {
        const Row& row = rows[k * step];
        atomicAdd(&cells[k][TO_COUNTS + HESSIAN * CELLS], row.stats[HESSIAN]);
        atomicAdd(&cells[k][TO_COUNTS + GRADIENT * CELLS], row.stats[GRADIENT]);
    }
}

// Counts rows `start` to `stop`, which lie in N_SLOTS runs at most. Every thread must call this.
__device__ __forceinline__ void count_rows(
    NodeRows& node, const Columns& columns, const Source& source, const Candidate& candidate, int start, int stop
) {
    const bool has_gradients = node.search.has_gradients();
    const int step = blockDim.x >> columns.width_bits;
    while (start < stop) {
        if (start < node.first_staged || start - node.first_staged >= STAGED_ROWS) {
            __syncthreads();
            node.stage(start, source);
        }
        const int end = min(stop - node.first_staged, STAGED_ROWS);
        source.responding(candidate, [&](auto respond) {
            int i = start - node.first_staged + (threadIdx.x >> columns.width_bits);
            ROLLED for (; i + (ROWS_IN_FLIGHT - 1) * step < end; i += ROWS_IN_FLIGHT * step) {
                count_staged<ROWS_IN_FLIGHT>(columns, has_gradients, staged_rows() + i, step, respond);
            }
            ROLLED for (; i < end; i += step) count_staged<1>(columns, has_gradients, staged_rows() + i, step, respond);
        });
        start = node.first_staged + end;
    }
}

// What the kernels for a batch of large nodes share. `large` holds their count and then their numbers.
struct LargeNodes {
    In<int> large;
    int first, n_histograms, n_bins, n_candidates;

    __device__ bool has(int place) const { return first + place < large[0]; }
    __device__ int number(int place) const { return large[1 + first + place]; }

    __device__ int64 pivot_at(int place, int bin, int candidate) const {
        return ((int64)place * n_bins + bin) * n_candidates + candidate;
    }

    __device__ int64 count_at(int place, int histogram, int bin, int candidate) const {
        return (((int64)place * n_histograms + histogram) * n_bins + bin) * n_candidates + candidate;
    }
};
#define LARGE_PARAMETERS In<int> large, int first_large, int n_histograms
#define LARGE LargeNodes{large, first_large, n_histograms, rounds[0].n_bins, rounds[0].n_candidates}
