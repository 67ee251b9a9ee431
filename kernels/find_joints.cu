// Each joint of each skeleton, and how well its votes support it. A block is one warp, and owns a joint.
// A skeleton is a zone's; or with `by_groups`, that of one group of the first zone's samples.
#include "mean_shift.cuh"

extern "C" __global__ void find_joints(
    In<float> table, In<int> counts, int room, int n_joints, int by_groups, In<int> groups, Out<float> joints
) {
    const int skeleton = blockIdx.x / n_joints;
    const int joint = by_groups ? blockIdx.x % n_joints : blockIdx.x;
    const int count = counts[by_groups ? 0 : skeleton];
    const auto vote_of = [&](int i) {
        Vote vote = read_vote(table, room, joint, i);
        if (by_groups && groups[i] != skeleton) vote.weight = 0;
        return vote;
    };

    Point mode = {0, 0, 0};
    float spread = 0;
    float support_m2 = 0;
    float agreement = 0;
    if (find_mode(vote_of, count, JOINT_BLUR_M, mode)) {
        const Stretch own = own_stretch(count);
        float exact_m2 = 0;
        for (int i = own.start; i < own.stop; ++i) {
            const Vote vote = vote_of(i);
            const float exact = vote.weight / square(1 + square(vote.spread / SUPPORT_M));
            const float support = exact / square(1 + squared_distance(vote.at, mode) / square(SUPPORT_M));
            exact_m2 += exact;
            support_m2 += support;
            spread += support * vote.spread;
        }
        support_m2 = sum_over_warp(support_m2);
        spread = sum_over_warp(spread) / support_m2;
        agreement = support_m2 / sum_over_warp(exact_m2);
    }
    if (threadIdx.x != 0) return;
    const int at = blockIdx.x * JOINT_FIELDS;
    joints[at + X] = mode.x;
    joints[at + Y] = mode.y;
    joints[at + Z] = mode.z;
    joints[at + SPREAD] = spread;
    joints[at + SUPPORT] = support_m2;
    joints[at + AGREEMENT] = agreement;
}
