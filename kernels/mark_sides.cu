// The side of its node's split on which each sample falls, for the frames of one chunk.
// A thread owns a position in the level's order, and a warp one word of `right_bits`. The stats of those
// who go right are added to their runs' totals, once for the whole warp if it lies within one run.
#include "levels.cuh"
#include "probe.cuh"
#include "threads.cuh"

extern "C" __global__ void mark_sides(
    CHUNK_PARAMETERS, In<Run> runs, int n_runs, In<int> order, int n_samples, In<Pixel> pixels, In<int> stats,
    int n_channels, In<Node> splits, In<float> gains, Out<unsigned> right_bits, Out<int> right_counts,
    Out<int64> right_totals
) {
    const int position = (int)min(thread_number(), n_samples - 1ll);
    const int run = run_at(runs, n_runs, position);
    const int node = runs[run].node;
    const int64 sample = order[position];
    bool is_right = false;
    if (thread_number() < n_samples && gains[node] > 0) {
        const Pixel pixel = pixels[sample];
        const Node split = splits[node];
        is_right = CHUNK.holds(pixel.frame) && response(CHUNK.view(pixel.frame), pixel, split.feature) > split.threshold;
    }
    const unsigned bits = __ballot_sync(WHOLE_WARP, is_right);
    if (bits == 0) return;  // whole warps leave together
    const bool is_first_lane = threadIdx.x % WARP == 0;
    if (is_first_lane) {
        right_bits[position / WARP] |= bits;
        right_counts[position / WARP] += __popc(bits);
    }

    const bool is_one_run = !__ballot_sync(WHOLE_WARP, !is_first_lane && runs[run].position == position);
    for (int channel = 0; channel < n_channels; ++channel) {
        int amount = is_right ? stats[sample * n_channels + channel] : 0;
        if (is_one_run) amount = sum_over_warp(amount);
        if (amount != 0 && (is_first_lane || !is_one_run)) {
            add_atomically(right_totals[(int64)run * n_channels + channel], amount);
        }
    }
}
