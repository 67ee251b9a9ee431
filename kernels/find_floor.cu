// Each frame's floor, from what count_heights left. A block owns a frame. It finds the bin that holds the floor,
// and then counts the lower halves of the heights in that bin.
#include "scene_block.cuh"

constexpr int LOADS_IN_FLIGHT = 8;

extern "C" __global__ void __launch_bounds__(256, 4) find_floor(int n_cells, In<int> heights, In<int> bins, Out<Scene> scenes) {
    const int64 frame = blockIdx.x;
    const Found upper = find_rank(bins + frame * HEIGHT_BINS, [](int total) { return total / FLOOR_SHARE; });
    if (upper.bin == HEIGHT_BINS) return;  // with no reading, the floor stays at zero
    Shared<int> counts = new_counts(HEIGHT_BINS);
    for (int first = threadIdx.x; first < n_cells; first += LOADS_IN_FLIGHT * blockDim.x) {
        int own[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
            const int cell = first + i * blockDim.x;
            own[i] = cell < n_cells ? heights[frame * n_cells + cell] : NO_HEIGHT;
        }
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
            if (own[i] >> BIN_BITS == upper.bin) atomicAdd(&counts[own[i] % HEIGHT_BINS], 1);
        }
    }
    __syncthreads();
    const Found lower = find_rank(counts, [&](int) { return upper.rank; });
    if (threadIdx.x == 0) scenes[frame].floor.offset = (float)(HEIGHT_LIMIT - (upper.bin << BIN_BITS | lower.bin));
}
