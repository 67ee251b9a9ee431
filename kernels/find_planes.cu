// Each frame's largest plane and up direction. A block owns a frame, and is scene.cuh's team, because each of
// the few small steps needs the sums of the last. It also clears the bins that count_heights adds to.
#include "scene_block.cuh"

struct SceneBlock : Surfaces {
    In<int> n_inliers;

    __device__ int member() const { return threadIdx.x; }
    __device__ int size() const { return blockDim.x; }
    __device__ int elect() const { return best_proposal(n_inliers + frame * N_PROPOSALS); }

    // Each warp leaves its own sums, since shared memory adds 64 bits only by trying until no one is in the way.
    template <int COUNT> __device__ void add_up(int64 (&own)[COUNT]) const {
        const int n_warps = blockDim.x / WARP;
        Shared<int64> sums = shared_array<int64>(0, n_warps * COUNT);
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const int64 amount = sum_over_warp(own[i]);
            if (threadIdx.x % WARP == 0) sums[threadIdx.x / WARP * COUNT + i] = amount;
            own[i] = 0;
        }
        __syncthreads();
#pragma unroll 1
        for (int warp = 0; warp < n_warps; ++warp) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i) own[i] += sums[warp * COUNT + i];
        }
        __syncthreads();
    }
};

extern "C" __global__ void __launch_bounds__(256, 4) find_planes(
    SHAPE_PARAMETERS, In<float> fields, In<int> n_inliers, Out<Scene> scenes, Out<int> bins
) {
    const SceneBlock team = {{CELLS_OF_FRAMES, OPTICS, fields, blockIdx.x}, n_inliers};
    for (int i = threadIdx.x; i < HEIGHT_BINS; i += blockDim.x) bins[team.frame * HEIGHT_BINS + i] = 0;
    const Plane largest = largest_plane(team);
    const Vector up = up_direction(team, largest);
    if (threadIdx.x == 0) scenes[team.frame] = {largest, {up, 0}};
}
