// From a node's histograms to its best split, or to the candidates that it takes into the next round.
// Classes are added one at a time, so nothing here grows with their number.
#pragma once
#include "gains.cuh"
#include "node_rows.cuh"
#include "select.cuh"
#include "threads.cuh"

struct Outcome {
    int gain;
    float ridge;
    int64 min_weight;
    int most_samples;  // a node with more is passed on, with `keep` of its candidates, or untried if that is 0
    int keep;
    Shared<int> passed_on;  // their count, and then the nodes, in no set order
    Out<unsigned short> new_survivors;
    Shared<int> gain_bits;  // (blocks, candidates), for choosing survivors
    Out<Node> splits;
    Out<float> gains;
};
#define OUTCOME_PARAMETERS                                                                      \
    int gain, float ridge, int64 min_weight, int most_samples, int keep, Shared<int> passed_on, \
    Out<unsigned short> new_survivors, Shared<int> gain_bits, Out<Node> splits, Out<float> gains
#define OUTCOME Outcome{gain, ridge, min_weight, most_samples, keep, passed_on, new_survivors, gain_bits, splits, gains}

constexpr int CLASS_SUMS_AT = NODE_ROWS_END;
constexpr int BEST_AT = CLASS_SUMS_AT + CELLS * sizeof(ClassSums);
static_assert(BEST_AT + sizeof(uint64) <= 27 << 10, "the launch asks for this much shared memory");

__device__ inline Shared<ClassSums> class_sums() { return shared_array<ClassSums>(CLASS_SUMS_AT, CELLS); }
__device__ inline uint64& best_so_far() { return shared_array<uint64>(BEST_AT, 1)[0]; }

// Classes count in only the first channel, which leaves the others for these.
__device__ inline int& left_weight(int cell) { return counts()[CELLS + cell]; }
__device__ inline int& whole_weight(int cell) { return counts()[2 * CELLS + cell]; }

struct Counted { int left, total; };

// One channel's sum over the bins up to a cell's own, and over all bins.
__device__ inline Counted add_up(const NodeRows& node, int channel, int cell) {
    Counted sums = {0, 0};
    for (int other = node.column_of(cell); other < node.n_cells(); other += node.search.slice_width) {
        sums.total += counts()[channel * CELLS + other];
        if (other == cell) sums.left = sums.total;
    }
    return sums;
}

// The counts are never cleared between classes, so a class's own are what it has added to them.
__device__ inline void add_class(const NodeRows& node, int run, float factor, int gain) {
    for (int cell = threadIdx.x; cell < node.n_cells(); cell += blockDim.x) {
        const Counted now = add_up(node, WEIGHT, cell);
        const int left = now.left - (run ? left_weight(cell) : 0);
        const int total = now.total - (run ? whole_weight(cell) : 0);
        if (run == 0) class_sums()[cell] = {};
        class_sums()[cell].add((float)left * factor, (float)(total - left) * factor, gain);
        left_weight(cell) = now.left;
        whole_weight(cell) = now.total;
    }
}

__device__ inline Sums scaled_sums(const NodeRows& node, int channel, int cell) {
    const Counted sums = add_up(node, channel, cell);
    const float factor = (float)slices()[0].stride * (float)(1 << node.shift(channel));
    return {(float)sums.left * factor, (float)(sums.total - sums.left) * factor, (float)sums.total * factor};
}

// Zero where the split is not allowed, or gains nothing.
__device__ inline float cell_gain(const NodeRows& node, const Outcome& outcome, int least_weight, int cell) {
    const Counted weight = add_up(node, WEIGHT, cell);
    if (min(weight.left, weight.total - weight.left) < least_weight) return 0;
    auto impurity = [&](int at) { return class_sums()[at].impurity(outcome.gain); };
    const float gain = node.has_gradients()
        ? newton_gain(scaled_sums(node, HESSIAN, cell), scaled_sums(node, GRADIENT, cell), outcome.ridge)
        : impurity(node.n_cells() - 1) - impurity(cell);  // the last bin sends everything left
    return gain > 0 ? gain : 0;
}

// Whether the node is left untried for a later launch, in which case this lists it.
__device__ inline bool defers(const Search& search, const Outcome& outcome, int entry) {
    const int number = search.node_at(entry);
    if (outcome.keep > 0 || search.open_nodes[number].n_samples <= outcome.most_samples) return false;
    if (threadIdx.x == 0) outcome.passed_on[1 + atomicAdd(&outcome.passed_on[0], 1)] = number;
    return true;
}

// `pivot(bin, candidate)` is the response of a pivot row, and `add_run(first_candidate, run)` adds one run's
// rows to the counts of a slice. Every thread must call this.
template <class Pivot, class AddRun>
__device__ __forceinline__ void split_node(const NodeRows& node, const Outcome& outcome, Pivot pivot, AddRun add_run) {
    const Search& search = node.search;
    const int number = search.node_at(node.entry);
    const bool goes_on = search.open_nodes[number].n_samples > outcome.most_samples;
    const int least_weight = goes_on ? 1 : max((int)(outcome.min_weight >> node.shift(WEIGHT)), 1);
    const float weight = node.has_gradients() ? 1.0f : (float)node.total(WEIGHT);
    const float unit = (float)(1 << node.shift(WEIGHT)) / weight;
    const Shared<int> own_bits = outcome.gain_bits + (int64)blockIdx.x * search.n_candidates;
    if (threadIdx.x == 0) best_so_far() = 0;

    for (int first = 0; first < search.n_candidates; first += search.slice_width) {
        for (int column = threadIdx.x; goes_on && column < search.slice_width; column += blockDim.x) {
            if (first + column < search.n_candidates) own_bits[first + column] = 0;
        }
        node.start_slice(first, pivot);
        for (int run = 0; run < node.n_runs; ++run) {
            add_run(first, run);
            __syncthreads();
            if (node.has_gradients()) break;
            add_class(node, run, (float)slices()[run].stride * unit, outcome.gain);
            __syncthreads();
        }
        // No gain is negative, so their bits are ordered as they are. Below them, these bits put the
        // earliest candidate and then the lowest threshold first.
        uint64 best = 0;
        for (int cell = threadIdx.x; cell < node.n_cells(); cell += blockDim.x) {
            const int candidate = node.candidate_of(first, cell);
            const int bits = __float_as_int(cell_gain(node, outcome, least_weight, cell));
            if (goes_on && bits > 0) atomicMax(&own_bits[candidate], bits);
            const unsigned ties = (0xffffu - candidate) << 16 | (MAX_RESPONSE - thresholds()[cell]);
            best = max(best, (uint64)bits << 32 | ties);
        }
        if (goes_on) continue;
        for (int distance = WARP / 2; distance > 0; distance /= 2) {
            best = max(best, __shfl_xor_sync(WHOLE_WARP, best, distance));
        }
        if (threadIdx.x % WARP == 0) atomicMax(&best_so_far(), best);
    }

    __syncthreads();
    if (goes_on) {
        if (threadIdx.x == 0) {
            best_so_far() = atomicAdd(&outcome.passed_on[0], 1);
            outcome.passed_on[1 + best_so_far()] = number;
        }
        select_highest(own_bits, search.n_candidates, outcome.keep, counts(), [&](int candidate, int place) {
            if (place >= 0) outcome.new_survivors[best_so_far() * outcome.keep + place] = node.original(candidate);
        });
    } else if (threadIdx.x == 0) {
        const uint64 best = best_so_far();
        outcome.splits[number] = {node.feature(0xffff - (best >> 16 & 0xffff)), MAX_RESPONSE - (int)(best & 0xffff), 0};
        outcome.gains[number] = __int_as_float((int)(best >> 32)) * weight;
    }
}
