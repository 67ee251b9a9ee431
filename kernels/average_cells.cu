// Each cell's mean depth and its inverse. A thread owns a cell.
#include "shape.cuh"
#include "threads.cuh"

extern "C" __global__ void average_cells(SHAPE_PARAMETERS, In<unsigned short> depth, Out<float> fields, Out<float> inverse) {
    const Cells cells = CELLS_OF_FRAMES;
    const Place cell = cells.cell(thread_number());
    if (cell.frame >= n_frames) return;
    const Mean mean = average_cell(cells, depth, cell);
    fields[thread_number() * N_FIELDS + DEPTH] = mean.depth;
    inverse[thread_number()] = mean.inverse;
}
