// Planes that have a resolution of their own. gpuforest/backends/coarse.py explains them.
#pragma once
#include "layout.cuh"

constexpr int STEP_BITS = 17;
constexpr int FRACTION_BITS = 7;
constexpr int WHOLE_CELL = 128;
constexpr int LARGEST_LEVEL = 16383;
constexpr int PROJECTION_BITS = 14;

struct Coarse { int64 offset; int first_plane, end_plane, columns, rows, step_x, step_y, left, top; };

// Along one axis: the cells before and after a pixel, and the second one's share of WHOLE_CELL.
struct Neighbours { int before, after, share; };

__device__ inline Neighbours neighbours_of(int pixel, int step, int n_cells) {
    const int middle = ((2 * pixel + 1) * step >> (STEP_BITS - FRACTION_BITS)) - WHOLE_CELL / 2;
    const int place = min(max(middle, 0), (n_cells - 1) * WHOLE_CELL);
    return {place / WHOLE_CELL, min(place / WHOLE_CELL + 1, n_cells - 1), place % WHOLE_CELL};
}

// One of a family's maps at a pixel of the frame's box.
__device__ inline int interpolate(In<unsigned short> maps, const Coarse& own, int plane, int y, int x) {
    const Neighbours down = neighbours_of(y + own.top, own.step_y, own.rows);
    const Neighbours across = neighbours_of(x + own.left, own.step_x, own.columns);
    auto along = [&](int row) {
        const int64 at = own.offset + ((plane - own.first_plane) * own.rows + row) * own.columns;
        return maps[at + across.before] * (WHOLE_CELL - across.share) + maps[at + across.after] * across.share;
    };
    return (along(down.before) * (WHOLE_CELL - down.share) + along(down.after) * down.share) >> 2 * FRACTION_BITS;
}
