// One pass of refinement, along the rows or down the columns. A thread owns one class of one cell.
#include "refinement.cuh"

extern "C" __global__ void smooth_cells(
    CELLS_PARAMETERS, int n_classes, In<Cell> records, In<unsigned short> evidence, int is_down, int shift,
    int length, Out<unsigned short> smoothed
) {
    const Cells cells = CELLS_OF_FRAMES;
    const int64 own = thread_number() / n_classes;
    const Place cell = cells.cell(own);
    if (cell.frame >= n_frames) return;
    const int depth = records[own].depth;
    const int distance = records[own].farthest >> shift;
    const int down = distance * is_down;
    const int across = distance - down;
    const int64 before = cells.cell_at(cell.frame, max(cell.row - down, 0), max(cell.column - across, 0));
    const int64 after = cells.cell_at(
        cell.frame, min(cell.row + down, cells.n_rows() - 1), min(cell.column + across, cells.n_columns() - 1)
    );
    const int first = records[before].depth;
    const int second = records[after].depth;
    const int noise = depth >> NOISE_SHIFT;
    const bool is_straight = first > 0 && second > 0 && abs(first + second - 2 * depth) <= noise + length / 4;
    auto evidence_of = [&](int64 number, int other) -> int {
        const bool is_taken = is_straight || (other > 0 && abs(other - depth) <= noise + length);
        return evidence[thread_number() + (is_taken ? (number - own) * n_classes : 0)];
    };
    smoothed[thread_number()] = (2 * evidence[thread_number()] + evidence_of(before, first) + evidence_of(after, second) + 2) >> 2;
}
