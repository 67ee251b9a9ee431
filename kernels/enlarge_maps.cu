// A stack of frames' coarse maps as whole planes, from `first_slot` on. A thread owns a pixel.
#include "cells.cuh"
#include "coarse.cuh"
#include "threads.cuh"

extern "C" __global__ void enlarge_maps(
    int n_frames, int width, int height, In<unsigned short> depth, In<unsigned short> maps, int n_maps, int columns,
    int rows, int step_x, int step_y, int first_slot, int n_planes, Out<unsigned short> planes
) {
    const Place pixel = place_of(thread_number(), height, width);
    if (pixel.frame >= n_frames) return;
    const Coarse own = {pixel.frame * n_maps * rows * columns, 0, n_maps, columns, rows, step_x, step_y, 0, 0};
    const bool has_reading = is_reading(depth[thread_number()]);
    ROLLED for (int plane = 0; plane < n_maps; ++plane) {
        const int64 at = ((pixel.frame * n_planes + first_slot + plane) * height + pixel.row) * width + pixel.column;
        planes[at] = has_reading ? interpolate(maps, own, plane, pixel.row, pixel.column) : FAR;
    }
}
