// One pass of refinement, along the rows or down the columns. A block owns a cell for each of its threads.
// Each thread finds one cell's partners, and the block then goes through those cells' evidence in order.
#include "refinement.cuh"
#include "threads.cuh"

extern "C" __global__ void smooth_cells(
    CELLS_PARAMETERS, int n_classes, In<Cell> records, In<unsigned short> evidence, int is_down, int shift,
    int length, Out<unsigned short> smoothed
) {
    const Cells cells = CELLS_OF_FRAMES;
    const int64 first_cell = thread_number() - threadIdx.x;
    const int n_owned = (int)min(cells.cell_at(n_frames, 0, 0) - first_cell, (int64)blockDim.x);
    Shared<Partners> partners = shared_array<Partners>(0, blockDim.x);
    if ((int)threadIdx.x < n_owned) {
        partners[threadIdx.x] = partners_of(cells, records, cells.cell(thread_number()), is_down, shift, length);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < n_owned * n_classes; i += blockDim.x) {
        const Partners own = partners[i / n_classes];
        const int64 at = first_cell * n_classes + i;
        const int before = evidence[at + (int64)own.before * n_classes];
        const int after = evidence[at + (int64)own.after * n_classes];
        smoothed[at] = mixed_evidence(evidence[at], before, after);
    }
}
