// Feature maps, whose channels have been rounded to levels, as a model's planes at the maps' own resolution.
// A thread owns one plane of one cell, so a warp reads one cell's levels and neighbouring weights.
#include "cells.cuh"
#include "coarse.cuh"
#include "threads.cuh"

extern "C" __global__ void project_maps(
    int n_frames, int n_cells, int n_channels, In<short> levels, int n_planes, In<short> weights, Out<unsigned short> maps
) {
    const Place own = place_of(thread_number(), n_cells, n_planes);
    if (own.frame >= n_frames) return;
    const int cell = own.row;
    const int plane = own.column;
    int64 sum = 0;
    for (int channel = 0; channel < n_channels; ++channel) {
        sum += levels[(own.frame * n_cells + cell) * n_channels + channel] * weights[channel * n_planes + plane];
    }
    const int64 level = min(max(sum >> PROJECTION_BITS, (int64)-LARGEST_LEVEL), (int64)LARGEST_LEVEL);
    maps[(own.frame * n_planes + plane) * n_cells + cell] = level + PLANE_ZERO;
}
