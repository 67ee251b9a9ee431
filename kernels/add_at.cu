// Sums rows of amounts by their indices.
// A thread owns a row. Blocks take turns among several copies of the sums, which the caller adds up.
#include "threads.cuh"

extern "C" __global__ void add_at(
    In<int> indices, In<int> amounts, int n_rows, int n_copies, int size, int n_channels, Out<int64> sums
) {
    const int64 row = thread_number();
    if (row >= n_rows) return;
    const int64 first = ((int64)(blockIdx.x % n_copies) * size + indices[row]) * n_channels;
    for (int channel = 0; channel < n_channels; ++channel) {
        add_atomically(sums[first + channel], amounts[row * n_channels + channel]);
    }
}
