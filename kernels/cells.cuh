// A stack of frames cut into square cells, as both the shape planes and refinement cut it.
#pragma once
#include "layout.cuh"

// A cell of a grid, or a pixel of a frame.
struct Place { int64 frame; int row, column; };

__device__ inline Place place_of(int64 number, int n_rows, int n_columns) {
    const int64 frame = number / (n_rows * n_columns);
    const int within = (int)(number - frame * (n_rows * n_columns));
    return {frame, within / n_columns, within % n_columns};
}

struct Cells {
    int width, height, side, n_rows, n_columns;

    __device__ Place cell(int64 number) const { return place_of(number, n_rows, n_columns); }
    __device__ Place pixel(int64 number) const { return place_of(number, height, width); }
    __device__ int64 cell_at(int64 frame, int row, int column) const { return (frame * n_rows + row) * n_columns + column; }
    __device__ int64 pixel_at(int64 frame, int y, int x) const { return (frame * height + y) * width + x; }
};

__device__ inline Cells cells_of(int width, int height, int side) {
    return {width, height, side, (height + side - 1) / side, (width + side - 1) / side};
}
#define CELLS_PARAMETERS int n_frames, int width, int height, int side
#define CELLS_OF_FRAMES cells_of(width, height, side)
