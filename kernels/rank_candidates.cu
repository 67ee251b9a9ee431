// Each node's best candidates, by gain and then by number.
// A warp owns a node. For each place, its lanes scan for the best candidate that comes after the
// last one placed, and agree on it by shuffles.
#include "arithmetic.cuh"

struct Placed { double gain; int candidate, threshold; };

__device__ inline bool precedes(double gain, int candidate, double other_gain, int other) {
    return gain > other_gain || (gain == other_gain && candidate < other);
}

extern "C" __global__ void rank_candidates(
    In<double> gains, In<short> thresholds, int n_nodes, int width, int n_candidates, int keep, Out<Placed> ranking
) {
    const int64 node = thread_number() / WARP;
    const int lane = threadIdx.x % WARP;
    if (node >= n_nodes) return;  // whole warps leave together

    double last_gain = -minus_infinity();
    int last = -1;
    for (int place = 0; place < keep; ++place) {
        double best_gain = minus_infinity();
        int best = n_candidates;
        for (int candidate = lane; candidate < n_candidates; candidate += WARP) {
            const double gain = gains[node * width + candidate];
            if (precedes(last_gain, last, gain, candidate) && precedes(gain, candidate, best_gain, best)) {
                best_gain = gain;
                best = candidate;
            }
        }
        for (int distance = WARP / 2; distance > 0; distance /= 2) {
            const double gain = __shfl_xor_sync(WHOLE_WARP, best_gain, distance);
            const int candidate = __shfl_xor_sync(WHOLE_WARP, best, distance);
            if (precedes(gain, candidate, best_gain, best)) {
                best_gain = gain;
                best = candidate;
            }
        }
        if (lane == 0) ranking[node * keep + place] = {best_gain, best, thresholds[node * width + best]};
        last_gain = best_gain;
        last = best;
    }
}
