// Cumulative histograms of the samples' stats.
// A tile holds one class of one node, so shared memory does not grow with the number of classes.
// A thread owns one candidate of one tile, and counts in its own column of shared memory: there are no
// shared atomics, barriers or bank conflicts. Tiles of one run meet in global memory, as integer adds.
#include "layout.cuh"

extern "C" __global__ void add_histograms(
    In<Tile> tiles, int n_tiles, In<int> order, In<int> stats, int n_channels, In<short> responses,
    In<short> thresholds, int n_bins, int width, Out<int64> histograms
) {
    if (thread_number() / width >= n_tiles) return;
    const Tile tile = tiles[thread_number() / width];
    const int candidate = thread_number() % width;
    Out<int> shared = shared_array<int>();  // (2, n_bins, blockDim)
    auto threshold = [&](int k) -> int& { return shared[k * blockDim.x + threadIdx.x]; };
    auto sum = [&](int k) -> int& { return shared[(n_bins + k) * blockDim.x + threadIdx.x]; };

    for (int k = 0; k < n_bins; ++k) {
        threshold(k) = thresholds[((int64)tile.node * n_bins + k) * width + candidate];
    }
    for (int channel = 0; channel < n_channels; ++channel) {
        for (int k = 0; k < n_bins; ++k) sum(k) = 0;
        for (int row = 0; row < tile.n_rows; ++row) {
            const int value = responses[(int64)(tile.first_row + row) * width + candidate];
            int bin = 0;  // the first whose threshold is not exceeded; the last one's never is
            for (int left = n_bins; left > 1; left -= left / 2) {
                if (value > threshold(bin + left / 2 - 1)) bin += left / 2;
            }
            sum(bin) += stats[(int64)order[tile.position + row * tile.stride] * n_channels + channel];
        }
        const int64 first = ((int64)tile.run * n_channels + channel) * n_bins * width + candidate;
        int so_far = 0;
        for (int k = 0; k < n_bins; ++k) {
            so_far += sum(k);
            if (so_far != 0) add_atomically(histograms[first + k * width], so_far);
        }
    }
}
