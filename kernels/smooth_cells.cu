// Two passes of refinement: along the rows, and then down the columns. A thread owns a cell, and makes the
// first pass itself for the three cells that the second mixes. More passes would each treble the loads, and
// shared memory cannot stand in for those, as a partner may be anywhere in its row or column.
#include "evidence.cuh"
#include "threads.cuh"

extern "C" __global__ void smooth_cells(
    CELLS_PARAMETERS, int n_classes, In<Cell> records, In<EightClasses> evidence, int shift, int length,
    Out<EightClasses> smoothed
) {
    const Cells cells = CELLS_OF_FRAMES;
    const int64 number = thread_number();
    const Place cell = cells.cell(number);
    if (cell.frame >= n_frames || records[number].depth == 0) return;
    auto across_from = [&](int away) {
        return partners_in_line(records, number + away, cell.column, cells.n_columns - 1, 1, shift, length);
    };
    const Partners down = partners_of(cells, records, cell, true, shift, length);
    const Partners own = across_from(0);
    const Partners above = across_from(down.before);
    const Partners below = across_from(down.after);
    auto along_row = [&](int64 at, Partners across) {
        return mixed(evidence[at], evidence[at + across.before], evidence[at + across.after]);
    };
    const int64 n_cells = cells.cell_at(n_frames, 0, 0);
    int64 at = number;
#pragma unroll 1  // nine loads in flight take all the registers there are
    for (int first = 0; first < n_classes; first += 8, at += n_cells) {
        smoothed[at] = mixed(along_row(at, own), along_row(at + down.before, above), along_row(at + down.after, below));
    }
}
