// The first half of a stable counting sort: how many samples of each stratum each tile has.
// A block is one warp, and owns a tile. A lane takes every 32nd sample.
#include "threads.cuh"

extern "C" __global__ void count_strata(
    In<unsigned char> strata, int n_samples, int n_strata, int tile_samples, Out<int> counts
) {
    Shared<int> own = shared_array<int>();
    for (int stratum = threadIdx.x; stratum < n_strata; stratum += WARP) own[stratum] = 0;
    __syncwarp();
    const int64 start = (int64)blockIdx.x * tile_samples;
    const int64 stop = min(start + tile_samples, (int64)n_samples);
    for (int64 sample = start + threadIdx.x; sample < stop; sample += WARP) atomicAdd(&own[strata[sample]], 1);
    __syncwarp();
    for (int stratum = threadIdx.x; stratum < n_strata; stratum += WARP) {
        counts[(int64)stratum * gridDim.x + blockIdx.x] = own[stratum];
    }
}
