// How many cells of the lattice lie on each proposed plane. A block owns nine proposals of one frame, and a
// thread tries all nine on its share of the lattice.
#include "scene_block.cuh"

constexpr int BLOCKS_IN_FRAME = N_PROPOSALS / PROPOSALS_IN_BLOCK;
constexpr int PROPOSALS_AT = 64;  // in shared memory, after the counts
static_assert(N_PROPOSALS % PROPOSALS_IN_BLOCK == 0 && PROPOSALS_IN_BLOCK * sizeof(int) <= PROPOSALS_AT);

extern "C" __global__ void __launch_bounds__(256, 4) count_inliers(SHAPE_PARAMETERS, In<float> fields, Out<int> n_inliers) {
    const Surfaces surfaces = {CELLS_OF_FRAMES, OPTICS, fields, blockIdx.x / BLOCKS_IN_FRAME};
    const int first = blockIdx.x % BLOCKS_IN_FRAME * PROPOSALS_IN_BLOCK;
    const bool has_proposal = threadIdx.x < PROPOSALS_IN_BLOCK;
    Shared<Plane> proposals = shared_array<Plane>(PROPOSALS_AT);
    if (has_proposal) proposals[threadIdx.x] = proposal(surfaces, first + threadIdx.x);
    Shared<int> counts = new_counts(PROPOSALS_IN_BLOCK);
    static_assert(N_LATTICE % WARP == 0);
    for (int k = threadIdx.x; k < N_LATTICE; k += blockDim.x) {
        const Sample own = surfaces.sample(k);
        int count = 0;  // each of a warp's first lanes takes one proposal's
#pragma unroll
        for (int i = 0; i < PROPOSALS_IN_BLOCK; ++i) {
            const unsigned inliers = __ballot_sync(WHOLE_WARP, is_inlier(proposals[i], PROPOSAL_SHARE, own));
            count = threadIdx.x % WARP == i ? __popc(inliers) : count;
        }
        if (count) atomicAdd(&counts[threadIdx.x % WARP], count);
    }
    __syncthreads();
    if (has_proposal) n_inliers[surfaces.frame * N_PROPOSALS + first + threadIdx.x] = counts[threadIdx.x];
}
