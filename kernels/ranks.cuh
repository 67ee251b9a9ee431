// Numbering the members of up to 256 groups in order, as a warp meets them 32 at a time.
#pragma once
#include "threads.cuh"

constexpr int N_GROUPS = 256;

// Returns the group's count so far plus the lower lanes that are in it, and adds the warp to the counts.
// Every lane must call this. Ballots stand in for __match_any_sync, which older cards lack.
__device__ inline int next_rank(int group, Shared<int> counts) {
    unsigned peers = WHOLE_WARP;
    for (int bit = 1; bit < N_GROUPS; bit *= 2) {
        const unsigned have_bit = __ballot_sync(WHOLE_WARP, group & bit);
        peers &= group & bit ? have_bit : ~have_bit;
    }
    const int n_lower = __popc(peers & lower_lanes());
    const int so_far = counts[group];
    __syncwarp();
    if (n_lower == 0) counts[group] = so_far + __popc(peers);
    __syncwarp();
    return so_far + n_lower;
}
