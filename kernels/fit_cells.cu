// Each cell's tangent plane, over a small window and over a wide one. A thread owns a cell.
#include "shape.cuh"

__device__ inline Plane fit_window(
    const Cells& cells, const Optics& optics, In<float> inverse, Place cell, float depth, int spacing
) {
    const float tap_angle = (float)(spacing * cells.side) * optics.pixel_angle;
    FitSums<float> sums = {};
    for (int j = -TAPS; j <= TAPS; ++j) {
        for (int i = -TAPS; i <= TAPS; ++i) {
            const int row = cell.row + j * spacing;
            const int column = cell.column + i * spacing;
            if ((unsigned)row >= (unsigned)cells.n_rows() || (unsigned)column >= (unsigned)cells.n_columns()) continue;
            const float other = inverse[cells.cell_at(cell.frame, row, column)];
            const float change = other * depth - 1.0f;
            if (other <= 0 || fabsf(change) > NOISE + (float)(STEEPEST * max(abs(i), abs(j))) * tap_angle) continue;
            sums.n += 1.0f;
            sums.i += (float)i;
            sums.j += (float)j;
            sums.ii += (float)(i * i);
            sums.ij += (float)(i * j);
            sums.jj += (float)(j * j);
            sums.r += change;
            sums.ir += change * (float)i;
            sums.jr += change * (float)j;
        }
    }
    sums.n = max(sums.n, 1.0f);
    return fit_plane(sums, 1.0f, tap_angle, optics.point(cell.column, cell.row, cells.side, 1.0f), depth);
}

extern "C" __global__ void fit_cells(SHAPE_PARAMETERS, In<float> inverse, Out<float> fields) {
    const Cells cells = CELLS_OF_FRAMES;
    const Place cell = cells.cell(thread_number());
    if (cell.frame >= n_frames) return;
    const int64 at = thread_number() * N_FIELDS;
    const Plane fine = fit_window(cells, OPTICS, inverse, cell, fields[at + DEPTH], 1);
    fields[at + FINE_X] = fine.normal.x;
    fields[at + FINE_Y] = fine.normal.y;
    const Plane wide = fit_window(cells, OPTICS, inverse, cell, fields[at + DEPTH], WIDE_SPACING);
    fields[at + NORMAL_X] = wide.normal.x;
    fields[at + NORMAL_Y] = wide.normal.y;
    fields[at + NORMAL_Z] = wide.normal.z;
    fields[at + OFFSET] = wide.offset;
}
