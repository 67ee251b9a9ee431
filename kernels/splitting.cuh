// From a node's histograms to its best split, or to the candidates that it takes into the next round.
// Classes are added a few at a time, so nothing here grows with their number.
#pragma once
#include "gains.cuh"
#include "histograms.cuh"
#include "select.cuh"

struct Outcome {
    int gain;
    float ridge;
    int64 min_weight;
    Shared<int> gain_bits;  // (blocks, candidates), for choosing survivors
    Out<Node> splits;
    Out<float> gains;
    Out<int> winners;  // each split's place among the candidates of the first round
};
#define OUTCOME_PARAMETERS \
    int gain, float ridge, int64 min_weight, Shared<int> gain_bits, Out<Node> splits, Out<float> gains, Out<int> winners
#define OUTCOME Outcome{gain, ridge, min_weight, gain_bits, splits, gains, winners}

using OwnGains = float[OWN_BINS];

// One slot's sums over the bins up to each of a thread's own, and over all bins.
struct Counted { OwnBins left; int total; };

__device__ __forceinline__ Counted add_up(const Columns& columns, int slot) {
    Counted sums;
    sums.total = 0;
    UNROLLED for (int i = 0; i < OWN_BINS; ++i) sums.left[i] = sums.total += take_count(slot, i);
    if (columns.group_bits == 0) return sums;
    const Running lanes = scan_lanes(sums.total, columns.n_lanes());
    UNROLLED for (int i = 0; i < OWN_BINS; ++i) sums.left[i] += lanes.before;
    sums.total = lanes.total;
    return sums;
}

template <class T> __device__ inline T largest_over_lanes(T value, int n_lanes) {
    ROLLED for (int distance = 1; distance < n_lanes; distance *= 2) value = max(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

// A thread's splits, to which the classes are added one at a time.
struct OwnSplits {
    ClassSums sums[OWN_BINS];
    Counted weight;

    template <int GAIN> __device__ __forceinline__ void add_class(const Counted& own, float factor) {
        UNROLLED for (int i = 0; i < OWN_BINS; ++i) {
            sums[i].add((float)own.left[i] * factor, (float)(own.total - own.left[i]) * factor, GAIN);
            weight.left[i] += own.left[i];
        }
        weight.total += own.total;
    }

    // A class with one row is all on one side, so its term of the entropy is the same for every split.
    // Deep in a tree many classes are like that.
    __device__ __forceinline__ void add_lone_row(const Counted& own, float factor) {
        const float share = (float)own.total * factor;
        const float term = xlog2x(share) + xlog2x(0);
        UNROLLED for (int i = 0; i < OWN_BINS; ++i) {
            sums[i].left_terms += term;
            sums[i].left_mass += own.left[i] ? share : 0;
            sums[i].right_mass += own.left[i] ? 0 : share;
            weight.left[i] += own.left[i];
        }
        weight.total += own.total;
    }

    // A candidate's last bin sends everything left, so its impurity is the node's own.
    template <int GAIN> __device__ __forceinline__ void class_gains(const Columns& columns, OwnGains& gains) const {
        UNROLLED for (int i = 0; i < OWN_BINS; ++i) gains[i] = sums[i].impurity(GAIN);
        const unsigned last = columns.lane() == columns.n_lanes() - 1 ? __float_as_int(gains[OWN_BINS - 1]) : 0;
        const float whole = __int_as_float(largest_over_lanes(last, columns.n_lanes()));
        UNROLLED for (int i = 0; i < OWN_BINS; ++i) gains[i] = whole - gains[i];
    }
};

__device__ __forceinline__ void newton_gains(const Columns& columns, float ridge, OwnGains& gains) {
    const Counted hessian = add_up(columns, HESSIAN);
    const Counted gradient = add_up(columns, GRADIENT);
    auto scaled = [](const Counted& sums, int channel, int i) -> Sums {
        const float factor = (float)slices()[0].stride * (float)(1 << facts().shifts[channel]);
        return {(float)sums.left[i] * factor, (float)(sums.total - sums.left[i]) * factor, (float)sums.total * factor};
    };
    UNROLLED for (int i = 0; i < OWN_BINS; ++i) {
        gains[i] = newton_gain(scaled(hessian, HESSIAN, i), scaled(gradient, GRADIENT, i), ridge);
    }
}

// An owner's best split, as bits that order splits. No gain is negative, so their bits are ordered as they are.
// Below them, the bits put the earliest candidate and then the lowest threshold first.
__device__ __forceinline__ uint64 best_of(const OwnGains& gains, const Counted& weight, int least_weight, int candidate) {
    float best = 0;
    int cell = own_cell(0);
    UNROLLED for (int i = 0; i < OWN_BINS; ++i) {
        const bool is_better = (gains[i] > best) & (min(weight.left[i], weight.total - weight.left[i]) >= least_weight);
        best = is_better ? gains[i] : best;
        cell = is_better ? own_cell(i) : cell;
    }
    return (uint64)__float_as_int(best) << 32 | (0xffffu - candidate) << 16 | (MAX_RESPONSE - thresholds()[cell]);
}

// One round. Returns whether the node goes on to the next. Every thread must call this.
// For the candidates from `first` on, `start(first)` has owners set their thresholds, and `add_runs(first, first_run,
// end_run)` adds some runs' rows to the counts.
template <class Start, class AddRuns>
__device__ __forceinline__ bool split_node(
    const NodeRows& node, const Columns& columns, const Outcome& outcome, Start start, AddRuns add_runs
) {
    const Search& search = node.search;
    const bool goes_on = node.round_number + 1 < search.n_rounds && search.open_nodes[node.number].n_samples > node.round.n_rows;
    const Shared<int> own_bits = outcome.gain_bits + (int64)blockIdx.x * search.rounds[0].n_candidates;

    ROLLED for (int first = 0; first < columns.n_candidates; first += columns.width()) {
        start(first);
        OwnSplits splits = {};
        ROLLED for (int first_run = 0; first_run < node.n_runs; first_run += N_SLOTS) {
            const int end_run = min(first_run + N_SLOTS, node.n_runs);
            __syncthreads();
            add_runs(first, first_run, end_run);
            __syncthreads();
            if (search.has_gradients() || !columns.is_owner()) continue;
            const float unit = (float)(1 << facts().shifts[WEIGHT]) / facts().weight;
            ROLLED for (int run = first_run; run < end_run; ++run) {
                const Counted own = add_up(columns, run - first_run);
                const float factor = (float)slices()[run].stride * unit;
                if (outcome.gain == GINI) {
                    splits.add_class<GINI>(own, factor);
                } else if (slices()[run].n_rows == 1) {
                    splits.add_lone_row(own, factor);
                } else {
                    splits.add_class<ENTROPY>(own, factor);
                }
            }
        }
        if (!columns.is_owner()) continue;

        OwnGains gains;
        if (search.has_gradients()) {
            splits.weight = add_up(columns, WEIGHT);
            newton_gains(columns, outcome.ridge, gains);
        } else {
            outcome.gain == ENTROPY ? splits.class_gains<ENTROPY>(columns, gains) : splits.class_gains<GINI>(columns, gains);
        }
        const int least_weight = goes_on ? 1 : max((int)(outcome.min_weight >> facts().shifts[WEIGHT]), 1);
        const uint64 best = best_of(gains, splits.weight, least_weight, columns.owned(first));
        if (goes_on) {
            const int bits = largest_over_lanes((int)(best >> 32), columns.n_lanes());
            if (columns.lane() == 0 && !columns.repeats(first)) own_bits[columns.owned(first)] = bits;
        } else if (const uint64 in_warp = largest_over_lanes(best, WARP); threadIdx.x % WARP == 0) {
            atomicMax(&facts().best, in_warp);
        }
    }

    __syncthreads();
    if (goes_on) {
        const int keep = search.rounds[node.round_number + 1].n_candidates;
        const int64 kept_at = search.survivors_of(node.number, node.round_number + 1);
        select_highest(own_bits, columns.n_candidates, keep, thresholds(), [&](int candidate, int place) {
            if (place >= 0) search.survivors[kept_at + place] = node.original(candidate);
        });
    } else if (threadIdx.x == 0) {
        const uint64 best = facts().best;
        const int winner = 0xffff - (best >> 16 & 0xffff);
        outcome.splits[node.number] = {node.feature(winner), MAX_RESPONSE - (int)(best & 0xffff), 0};
        outcome.gains[node.number] = __int_as_float((int)(best >> 32)) * facts().weight;
        outcome.winners[node.number] = node.original(winner);
    }
    return goes_on;
}
