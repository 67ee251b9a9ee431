// The sums of stats in each run, which become the values of nodes and leaves.
// A warp owns a tile. A lane takes every 32nd row. Tiles of one run meet as integer adds.
#include "layout.cuh"

extern "C" __global__ void sum_runs(
    In<Tile> tiles, int n_tiles, In<int> order, In<int> stats, int n_channels, Out<int64> totals
) {
    const int64 number = thread_number() / WARP;
    const int lane = threadIdx.x % WARP;
    if (number >= n_tiles) return;  // whole warps leave together
    const Tile tile = tiles[number];

    for (int channel = 0; channel < n_channels; ++channel) {
        int sum = 0;
        for (int row = lane; row < tile.n_rows; row += WARP) {
            sum += stats[(int64)order[tile.position + row * tile.stride] * n_channels + channel];
        }
        sum = sum_over_warp(sum);
        if (lane == 0) add_atomically(totals[(int64)tile.run * n_channels + channel], sum);
    }
}
