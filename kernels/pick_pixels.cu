// The pixel that stands for each cell. A thread owns a cell.
#include "refinement.cuh"
#include "threads.cuh"

extern "C" __global__ void pick_pixels(CELLS_PARAMETERS, In<unsigned short> depth, Out<int> picks) {
    const Cells cells = CELLS_OF_FRAMES;
    const Place cell = cells.cell(thread_number());
    if (cell.frame < n_frames) picks[thread_number()] = pick_pixel(cells, depth, cell);
}
