// Each frame's largest plane and up direction. A block owns a frame, and is scene.cuh's team, because each of
// the few small steps needs the sums of the last. It also clears the bins that count_heights adds to.
#include "scene_block.cuh"

struct SceneBlock : Surfaces {
    In<int> n_inliers;

    __device__ int member() const { return threadIdx.x; }
    __device__ int size() const { return blockDim.x; }
    __device__ int elect() const { return best_proposal(n_inliers + frame * N_PROPOSALS); }
    template <int COUNT> __device__ void add_up(int64 (&own)[COUNT]) const { add_over_block(own); }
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
