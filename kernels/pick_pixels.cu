// The pixel that stands for each cell: its middle, or else its first with a reading, or -1. A thread owns a cell.
#include "cells.cuh"

extern "C" __global__ void pick_pixels(CELLS_PARAMETERS, In<unsigned short> depth, Out<int> picks) {
    const Cells cells = CELLS_OF_FRAMES;
    const Place cell = cells.cell(thread_number());
    if (cell.frame >= n_frames) return;
    auto place = [&](int down, int across) {
        const int y = cell.row * side + down;
        const int x = cell.column * side + across;
        return y < height && x < width && is_reading(depth[cells.pixel_at(cell.frame, y, x)]) ? y * width + x : -1;
    };
    int pick = place(side / 2, side / 2);
    for (int down = 0; down < min(side, height) && pick < 0; ++down) {
        for (int across = 0; across < min(side, width) && pick < 0; ++across) pick = place(down, across);
    }
    picks[thread_number()] = pick;
}
