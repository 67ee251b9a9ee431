// The sums from which a zone's confidence is judged, and a seed for each sample's body part.
// A block is one warp, and owns a zone. A lane owns some of its samples, and then some of the parts.
#include "bodies.cuh"
#include "threads.cuh"

extern "C" __global__ void sum_zones(
    In<float> table, In<float> proba, int n_classes, int n_joints, In<int> places, In<float> areas_m2,
    In<int> counts, int room, In<float> joints, In<unsigned short> detected, Out<float> sums,
    Out<unsigned short> seeds
) {
    const int zone = blockIdx.x;
    const int count = counts[zone];
    const int n_parts = n_classes - 1;
    float own[N_SUMS] = {};
    for (int i = threadIdx.x; i < count; i += WARP) {
        const int sample = zone * room + i;
        const int first = sample * n_classes;
        int likeliest = 0;
        for (int part = 1; part < n_parts; ++part) {
            if (proba[first + part] > proba[first + likeliest]) likeliest = part;
        }
        Vote surest = read_vote(table, room, zone * n_joints, i);
        for (int joint = 1; joint < n_joints; ++joint) {
            const Vote vote = read_vote(table, room, zone * n_joints + joint, i);
            if (vote.spread < surest.spread) surest = vote;
        }
        bool is_near = false;
        for (int joint = 0; joint < n_joints; ++joint) {
            const int at = (zone * n_joints + joint) * JOINT_FIELDS;
            const Point found = {joints[at + X], joints[at + Y], joints[at + Z]};
            is_near |= squared_distance(surest.at, found) < square(STRAY_M);
        }
        const float person_proba = 1 - proba[first + n_parts];
        const float person_m2 = areas_m2[sample] * person_proba;
        own[AREA] += areas_m2[sample];
        own[PERSON_AREA] += person_m2;
        own[PERSON_PROBA] += person_m2 * person_proba;
        own[PART_PROBA] += person_m2 * proba[first + likeliest];
        own[LEAST_SPREAD] += person_m2 * surest.spread;
        own[DETECTED] += person_m2 * detected[places[sample]] / DETECTOR_STEPS;
        const bool is_own = is_near && person_proba > MASK_PROBA;
        seeds[places[sample]] = is_own ? (zone + 1) << PART_BITS | (likeliest + 1) : NO_PART;
    }
    const int row = zone * (N_SUMS + n_parts);
#pragma unroll
    for (int k = 0; k < N_SUMS; ++k) {
        const float sum = sum_over_warp(own[k]);
        if (threadIdx.x == 0) sums[row + k] = sum;
    }
    for (int part = threadIdx.x; part < n_parts; part += WARP) {
        float area_m2 = 0;
        for (int sample = zone * room; sample < zone * room + count; ++sample) {
            area_m2 += areas_m2[sample] * proba[sample * n_classes + part];
        }
        sums[row + N_SUMS + part] = area_m2;
    }
}
