// The second half of a stable counting sort: each sample's place, from the running sums of the tiles' counts.
// A block is one warp, and owns a tile, which it reads 32 samples at a time.
#include "ranks.cuh"
#include "threads.cuh"

extern "C" __global__ void sort_strata(
    In<unsigned char> strata, int n_samples, int n_strata, int tile_samples, In<int> counts, In<int> ends,
    Out<int> order
) {
    Shared<int> places = shared_array<int>();
    for (int stratum = threadIdx.x; stratum < N_GROUPS; stratum += WARP) {
        const int64 cell = (int64)stratum * gridDim.x + blockIdx.x;
        places[stratum] = stratum < n_strata ? ends[cell] - counts[cell] : 0;
    }
    __syncwarp();
    const int64 start = (int64)blockIdx.x * tile_samples;
    const int64 stop = min(start + tile_samples, (int64)n_samples);
    for (int64 first = start; first < stop; first += WARP) {
        const int64 sample = first + threadIdx.x;
        const int place = next_rank(sample < stop ? strata[sample] : NO_LABEL, places);
        if (sample < stop) order[place] = (int)sample;
    }
}
