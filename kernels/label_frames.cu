// Every tree on every pixel of a stack of frames, and what their votes decide, in one launch.
// A block owns a patch 8 pixels wide, and so a warp owns 8 x 4: neighbours mostly take the same path,
// and share its nodes. A thread owns a pixel. It sums up to 32 classes' votes in registers. Its own
// column of shared memory holds more than that, and serves any answer beyond the labels.
#include "probe.cuh"

constexpr int PATCH_WIDTH = 8;
constexpr int IN_SHARED_MEMORY = 0;

struct alignas(16) EightValues { short value[8]; };  // one load

struct Trees {
    In<Node> nodes;
    In<int> roots;
    In<EightValues> values;
    In<unsigned char> codes;
    In<int> softmax_table;
    int count, eights_per_node, n_outputs, is_scored;
};

struct Results {
    int answer;
    float min_confidence;
    Out<unsigned char> labels;
    Out<int> votes;
    Out<float> confidence, proba;
};

// One pixel's sums. An array stays in registers only if every loop over it unrolls, so loops run to
// `size()`, which is a constant for all but IN_SHARED_MEMORY.
template <int CAPACITY> struct Votes {
    int sums[CAPACITY];
    __device__ Votes(int) {}
    __device__ int size() const { return CAPACITY; }
    __device__ int& operator()(int output) { return sums[output]; }
};

template <> struct Votes<IN_SHARED_MEMORY> {
    int padded_outputs;
    __device__ Votes(int n_outputs) : padded_outputs((n_outputs + 7) / 8 * 8) {}
    __device__ int size() const { return padded_outputs; }
    __device__ int& operator()(int output) { return shared_array<int>()[output * blockDim.x + threadIdx.x]; }
};

// Walk the trees from `first` on, a level of each at a time. A walk is a chain of loads that each wait
// for the last, so one tree's loads are issued while the others' are on their way. A walk that has
// ended stays at its leaf, and one past the last tree repeats that tree.
template <int TREES_IN_FLIGHT>
__device__ inline void find_leaves_together(
    const View& view, const Pixel& pixel, const Trees& trees, int first, int (&at)[TREES_IN_FLIGHT]
) {
    Node nodes[TREES_IN_FLIGHT];
    int any_child = 0;
#pragma unroll
    for (int i = 0; i < TREES_IN_FLIGHT; ++i) {
        at[i] = trees.roots[min(first + i, trees.count - 1)];
        nodes[i] = trees.nodes[at[i]];
        any_child |= nodes[i].child;
    }
    while (any_child != 0) {
        bool goes_right[TREES_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < TREES_IN_FLIGHT; ++i) {
            goes_right[i] = response(view, pixel, nodes[i].feature) > nodes[i].threshold;
        }
        any_child = 0;
#pragma unroll
        for (int i = 0; i < TREES_IN_FLIGHT; ++i) {
            at[i] = nodes[i].child != 0 ? nodes[i].child + goes_right[i] : at[i];
            nodes[i] = trees.nodes[at[i]];
            any_child |= nodes[i].child;
        }
    }
}

template <int CAPACITY>
__device__ inline void sum_votes(const View& view, const Pixel& pixel, const Trees& trees, Votes<CAPACITY>& votes) {
    constexpr int TREES_IN_FLIGHT = CAPACITY == 32 ? 2 : 3;  // 32 sums leave no registers for a third
    static_assert(TREES_IN_FLIGHT <= 3, "`leaf` below chooses among three");
#pragma unroll
    for (int output = 0; output < votes.size(); ++output) votes(output) = 0;
    for (int first = 0; first < trees.count; first += TREES_IN_FLIGHT) {
        int leaves[TREES_IN_FLIGHT];
        find_leaves_together(view, pixel, trees, first, leaves);
#pragma unroll 1  // loading every leaf's values at once would take too many registers
        for (int i = 0; i < TREES_IN_FLIGHT; ++i) {
            if (first + i >= trees.count) break;
            const int leaf = i == 0 ? leaves[0] : i == 1 ? leaves[1] : leaves[TREES_IN_FLIGHT - 1];
#pragma unroll
            for (int output = 0; output < votes.size(); output += 8) {
                const EightValues eight = trees.values[(int64)leaf * trees.eights_per_node + output / 8];
#pragma unroll
                for (int k = 0; k < 8; ++k) votes(output + k) += eight.value[k];
            }
        }
    }
}

// Returns the first output with the most votes. With `keeps_votes`, they are left in shared memory.
template <int CAPACITY>
__device__ inline int elect(const View& view, const Pixel& pixel, const Trees& trees, bool keeps_votes) {
    Votes<CAPACITY> votes(trees.n_outputs);
    sum_votes(view, pixel, trees, votes);
    if (keeps_votes && CAPACITY != IN_SHARED_MEMORY) {
        Votes<IN_SHARED_MEMORY> kept(trees.n_outputs);
#pragma unroll
        for (int output = 0; output < votes.size(); ++output) kept(output) = votes(output);
    }
    int winner = 0;
    int best = votes(0);
#pragma unroll
    for (int output = 1; output < votes.size(); ++output) {
        if (output < trees.n_outputs && votes(output) > best) {
            winner = output;
            best = votes(output);
        }
    }
    return winner;
}

// Any answer but LABELS, from the votes in shared memory.
__device__ inline void write_answer(const Trees& trees, const Results& results, int winner, int64 at) {
    const int n_outputs = trees.n_outputs;
    Votes<IN_SHARED_MEMORY> votes(n_outputs);
    if (results.answer == VOTES) {
        for (int output = 0; output < n_outputs; ++output) results.votes[at * n_outputs + output] = votes(output);
        return;
    }
    const int best = votes(winner);
    int64 total = 0;  // the votes now become evidence, which is in proportion to the probabilities
    for (int output = 0; output < n_outputs; ++output) {
        if (trees.is_scored) votes(output) = trees.softmax_table[softmax_gap(best, votes(output))];
        total += votes(output);
    }
    const float confidence = share_of(votes(winner), total);
    results.confidence[at] = confidence;
    results.labels[at] = confidence < results.min_confidence ? NO_LABEL : trees.codes[winner];
    if (results.answer != PROBABILITIES) return;
    for (int output = 0; output < n_outputs; ++output) {
        results.proba[at * n_outputs + output] = probability_of(votes(output), total);
    }
}

__device__ inline void leave_blank(const Results& results, int n_outputs, int64 at) {
    if (results.answer == VOTES) {
        for (int output = 0; output < n_outputs; ++output) results.votes[at * n_outputs + output] = 0;
        return;
    }
    results.labels[at] = NO_LABEL;
    if (results.answer != LABELS) results.confidence[at] = 0;
    if (results.answer == PROBABILITIES) {
        for (int output = 0; output < n_outputs; ++output) results.proba[at * n_outputs + output] = 0;
    }
}

extern "C" __global__ void label_frames(
    In<unsigned short> planes, int n_planes, int width, int height, int span, int stride, int has_picks,
    In<int> picks, int has_wanted, In<unsigned char> wanted, In<Node> nodes, In<int> roots, int n_trees,
    In<EightValues> values, int eights_per_node, In<unsigned char> codes, int n_outputs, int is_scored,
    In<int> softmax_table, int answer, float min_confidence, Out<unsigned char> labels, Out<int> votes,
    Out<float> confidence, Out<float> proba
) {
    const int n_columns = (width + stride - 1) / stride;
    const int n_rows = (height + stride - 1) / stride;
    const unsigned patch_height = blockDim.x / PATCH_WIDTH;
    const unsigned across = (n_columns + PATCH_WIDTH - 1) / PATCH_WIDTH;
    const unsigned down = (n_rows + patch_height - 1) / patch_height;
    const int column = blockIdx.x % across * PATCH_WIDTH + threadIdx.x % PATCH_WIDTH;
    const int row = blockIdx.x / across % down * patch_height + threadIdx.x / PATCH_WIDTH;
    if (column >= n_columns || row >= n_rows) return;
    const int64 frame = blockIdx.x / across / down;
    const int64 at = (frame * n_rows + row) * n_columns + column;
    const int place = has_picks ? picks[at] : (row * width + column) * stride;
    const View view = {planes, frame * n_planes * width * height, width, height, width, width * height, n_planes};
    const Trees trees = {nodes, roots, values, codes, softmax_table, n_trees, eights_per_node, n_outputs, is_scored};
    const Results results = {answer, min_confidence, labels, votes, confidence, proba};

    const unsigned reading = place < 0 ? 0 : planes[view.offset + place];
    if (!is_reading(reading) || (has_wanted && !wanted[at])) return leave_blank(results, n_outputs, at);
    const short radius = probe_radius(span, reading);
    const Pixel pixel = {0, (short)(place % width), (short)(place / width), radius, (unsigned short)reading};
    const bool keeps_votes = answer != LABELS;
    const int winner = n_outputs <= 8    ? elect<8>(view, pixel, trees, keeps_votes)
                       : n_outputs <= 16 ? elect<16>(view, pixel, trees, keeps_votes)
                       : n_outputs <= 32 ? elect<32>(view, pixel, trees, keeps_votes)
                                         : elect<IN_SHARED_MEMORY>(view, pixel, trees, keeps_votes);
    if (keeps_votes) return write_answer(trees, results, winner, at);
    labels[at] = codes[winner];
}
