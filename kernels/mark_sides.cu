// The side of its node's split on which each sample falls: from `goes_right` if `are_known`, and otherwise by probing.
// A block owns a tile of the words of `right_bits`, a warp one word at a time, and a thread a position in the level's
// order. The stats of those who go right are added to their runs' totals, once for a warp that lies within one run.
#include "levels.cuh"
#include "chunk.cuh"
#include "scans.cuh"

extern "C" __global__ void mark_sides(
    CHUNK_PARAMETERS, int are_known, In<unsigned char> goes_right, In<Run> runs, int n_runs, In<int> order, int n_samples,
    In<Pixel> pixels, In<int> stats, int n_channels, In<Node> splits, In<float> gains, Shared<unsigned> right_bits,
    Out<unsigned> rights_within, Out<unsigned> rights_totals, int tile_bits, Out<int64> right_totals
) {
    const int lane = threadIdx.x % WARP;
    const int first_word = blockIdx.x << tile_bits;
    const int n_words = min(1 << tile_bits, n_samples / WARP + 1 - first_word);
    for (int word = first_word + threadIdx.x / WARP; word < first_word + n_words; word += blockDim.x / WARP) {
        const int position = min(word * WARP + lane, n_samples - 1);
        const int run = run_at(runs, n_runs, position);
        const int node = runs[run].node;
        const int64 sample = order[position];
        bool is_right = word * WARP + lane < n_samples && gains[node] > 0;
        if (is_right && are_known) {
            is_right = goes_right[sample];
        } else if (is_right) {
            const Pixel pixel = pixels[sample];
            const Node split = splits[node];
            is_right = response(CHUNK.view(pixel.frame), pixel, split.feature) > split.threshold;
        }
        const unsigned bits = __ballot_sync(WHOLE_WARP, is_right);
        if (lane == 0) right_bits[word] = bits;
        if (bits == 0) continue;

        const bool is_one_run = !__ballot_sync(WHOLE_WARP, lane != 0 && runs[run].position == position);
        for (int channel = 0; channel < n_channels; ++channel) {
            int amount = is_right ? stats[sample * n_channels + channel] : 0;
            if (is_one_run) amount = sum_over_warp(amount);
            if (amount != 0 && (lane == 0 || !is_one_run)) {
                add_atomically(right_totals[(int64)run * n_channels + channel], amount);
            }
        }
    }
    const unsigned total = scan_block(
        n_words, [&](int i) { return __popc(right_bits[first_word + i]); },
        [&](int i, unsigned sum) { rights_within[first_word + i] = sum; }
    );
    if (threadIdx.x == 0) rights_totals[blockIdx.x] = total;
}
