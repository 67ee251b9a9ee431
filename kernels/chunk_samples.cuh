// The samples of one chunk. Samples are in frame order, so they are neighbours.
#pragma once
#include "chunk.cuh"
#include "threads.cuh"

__device__ inline int first_sample_of(int frame, In<Pixel> pixels, int n_pixels) {
    int low = 0;
    for (int high = n_pixels; low < high;) {
        const int middle = low + (high - low) / 2;
        if (pixels[middle].frame < frame) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

// Shares the chunk's samples among a grid of any size, 32 neighbours to a warp. Whole warps call
// `visit(sample, is_there)`, and `is_there` is false for the lanes past the last sample.
template <class Visit> __device__ __forceinline__ void visit_samples(const Chunk& chunk, In<Pixel> pixels, int n_pixels, Visit visit) {
    const int lane = threadIdx.x % WARP;
    const int found = first_sample_of(lane % 2 ? chunk.end_frame : chunk.first_frame, pixels, n_pixels);
    const int other = __shfl_xor_sync(WHOLE_WARP, found, 1);
    const int end = max(found, other);
    for (int64 first = min(found, other) + thread_number() - lane; first < end; first += (int64)gridDim.x * blockDim.x) {
        visit(first + lane, first + lane < end);
    }
}
