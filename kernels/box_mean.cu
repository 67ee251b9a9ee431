// The rounded mean of each pixel's neighbours along a row or down a column. The frame's edge repeats.
// A thread owns a pixel.
#include "cells.cuh"
#include "threads.cuh"

extern "C" __global__ void box_mean(
    In<unsigned short> image, int n_frames, int width, int height, int radius, int is_down, Out<unsigned short> means
) {
    const Cells cells = cells_of(width, height, 1);
    const Place pixel = cells.pixel(thread_number());
    if (pixel.frame >= n_frames) return;
    int total = radius;
    for (int i = -radius; i <= radius; ++i) {
        const int y = min(max(pixel.row + i * is_down, 0), height - 1);
        const int x = min(max(pixel.column + i * !is_down, 0), width - 1);
        total += image[cells.pixel_at(pixel.frame, y, x)];
    }
    means[thread_number()] = total / (2 * radius + 1);
}
