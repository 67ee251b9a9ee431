// Thresholds midway between the responses of a node's evenly spaced pivot rows.
// A thread owns one candidate of one node, and sorts its pivots in its own column of shared memory.
#include "layout.cuh"

extern "C" __global__ void pick_thresholds(
    In<short> responses, In<int> node_rows, int n_nodes, int n_bins, int width, Out<short> thresholds
) {
    const int64 node = thread_number() / width;
    const int candidate = thread_number() % width;
    if (node >= n_nodes) return;
    Out<int> pivots = shared_array<int>();  // (n_bins, blockDim)
    auto pivot = [&](int k) -> int& { return pivots[k * blockDim.x + threadIdx.x]; };

    const int64 first_row = node_rows[node], n_rows = node_rows[node + 1] - first_row;
    for (int k = 0; k < n_bins; ++k) {
        const int value = responses[(first_row + (2 * k + 1) * n_rows / (2 * n_bins)) * width + candidate];
        int at = k;
        for (; at > 0 && pivot(at - 1) > value; --at) pivot(at) = pivot(at - 1);
        pivot(at) = value;
    }

    const int64 first = node * n_bins * width + candidate;
    thresholds[first + (n_bins - 1) * width] = MAX_RESPONSE;
    int larger = pivot(n_bins - 1);
    for (int k = n_bins - 2; k >= 0; --k) {
        if (pivot(k + 1) > pivot(k)) larger = pivot(k + 1);
        thresholds[first + k * width] = (pivot(k) + larger) >> 1;
    }
}
