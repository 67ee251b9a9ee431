// Each cell's height along its frame's up direction, and a histogram of the heights' upper halves.
// A thread owns a cell. A block's cells are of one frame, and it counts them in shared memory first.
#include "scene_block.cuh"

extern "C" __global__ void count_heights(SHAPE_PARAMETERS, In<float> fields, In<Scene> scenes, Out<int> heights, Out<int> bins) {
    const Cells cells = CELLS_OF_FRAMES;
    const unsigned n_cells = cells.n_rows * cells.n_columns;
    const unsigned blocks_in_frame = (n_cells + blockDim.x - 1) / blockDim.x;
    const Surfaces surfaces = {cells, OPTICS, fields, blockIdx.x / blocks_in_frame};
    const unsigned cell = blockIdx.x % blocks_in_frame * blockDim.x + threadIdx.x;
    Shared<int> counts = new_counts(HEIGHT_BINS);
    if (cell < n_cells) {
        const Vector point = surfaces.point(cell / cells.n_columns, cell % cells.n_columns);
        const int own = whole_height(scenes[surfaces.frame].floor.normal, point) + HEIGHT_LIMIT;
        heights[surfaces.frame * n_cells + cell] = point.z > 0 ? own : NO_HEIGHT;
        if (point.z > 0) atomicAdd(&counts[own >> BIN_BITS], 1);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < HEIGHT_BINS; i += blockDim.x) {
        if (counts[i]) atomicAdd(&bins[surfaces.frame * HEIGHT_BINS + i], counts[i]);
    }
}
