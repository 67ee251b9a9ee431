// Each cell's tangent plane, over a small window and over a wide one. A thread owns a cell.
#include "shape.cuh"
#include "threads.cuh"

extern "C" __global__ void fit_cells(SHAPE_PARAMETERS, In<float> inverse, Out<float> fields) {
    const Cells cells = CELLS_OF_FRAMES;
    const Place cell = cells.cell(thread_number());
    if (cell.frame >= n_frames) return;
    auto inverse_at = [&](int row, int column) {
        const bool is_inside = (unsigned)row < (unsigned)cells.n_rows && (unsigned)column < (unsigned)cells.n_columns;
        return is_inside ? inverse[cells.cell_at(cell.frame, row, column)] : 0.0f;
    };
    const int64 at = thread_number() * N_FIELDS;
    const Plane fine = fit_window(inverse_at, OPTICS, side, cell, fields[at + DEPTH], 1);
    fields[at + FINE_X] = fine.normal.x;
    fields[at + FINE_Y] = fine.normal.y;
    const Plane wide = fit_window(inverse_at, OPTICS, side, cell, fields[at + DEPTH], WIDE_SPACING);
    fields[at + NORMAL_X] = wide.normal.x;
    fields[at + NORMAL_Y] = wide.normal.y;
    fields[at + NORMAL_Z] = wide.normal.z;
    fields[at + OFFSET] = wide.offset;
}
