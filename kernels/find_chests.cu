// Groups a zone's samples by the chest that they vote for, the densest first.
// One warp does it all, as each chest is looked for among the samples that those before it have left.
#include "mean_shift.cuh"

extern "C" __global__ void find_chests(
    In<float> table, In<float> proba, int n_classes, In<float> areas_m2, In<int> counts, int room,
    Shared<int> groups, Out<int> n_groups
) {
    const int count = counts[0];
    const Stretch own = own_stretch(count);
    const auto person_proba = [&](int i) { return 1 - proba[(i + 1) * n_classes - 1]; };
    const auto vote_of = [&](int i) {
        const Vote a = read_vote(table, room, NECK, i);
        const Vote b = read_vote(table, room, SPINE, i);
        const Point middle = {(a.at.x + b.at.x) / 2, (a.at.y + b.at.y) / 2, (a.at.z + b.at.z) / 2};
        return Vote{middle, (a.spread + b.spread) / 2, groups[i] == FREE ? areas_m2[i] * person_proba(i) : 0};
    };
    const auto is_for = [&](Point chest, int i) {
        const Vote vote = vote_of(i);
        return vote.weight > 0 && squared_distance(vote.at, chest) < square(CHEST_RADIUS_M + CHEST_SPREADS * vote.spread);
    };

    for (int i = own.start; i < own.stop; ++i) groups[i] = person_proba(i) > GROUPED_PROBA ? FREE : NO_GROUP;
    int n_found = 0;
    for (int attempt = 0; attempt < MOST_PEOPLE; ++attempt) {
        float free_m2 = 0;
        for (int i = own.start; i < own.stop; ++i) free_m2 += vote_of(i).weight;
        if (sum_over_warp(free_m2) < LEAST_GROUP_M2) break;
        Point chest = {0, 0, 0};
        __syncthreads();  // a start may be another lane's sample
        find_mode(vote_of, count, CHEST_BLUR_M, chest);
        __syncthreads();
        float taken_m2 = 0;
        for (int i = own.start; i < own.stop; ++i) taken_m2 += is_for(chest, i) ? vote_of(i).weight : 0;
        const int group = sum_over_warp(taken_m2) >= LEAST_GROUP_M2 ? n_found++ : NO_GROUP;
        for (int i = own.start; i < own.stop; ++i) {
            if (is_for(chest, i)) groups[i] = group;
        }
    }
    if (threadIdx.x == 0) n_groups[0] = n_found;
}
