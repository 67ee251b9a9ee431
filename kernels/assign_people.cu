// Gives each sample to the skeleton that its votes fit best, and numbers the people that result.
// One block does it all. A thread owns in turn some samples, a pair of groups, some samples, and a group.
#include "bodies.cuh"

extern "C" __global__ void assign_people(
    In<float> table, In<float> proba, int n_classes, int n_joints, In<int> places, In<float> areas_m2,
    In<int> counts, int room, In<int> groups, In<int> n_groups, In<float> skeletons, Shared<float> fits,
    Shared<int> owners, Out<unsigned short> seeds
) {
    constexpr int N_PAIRS = MOST_PEOPLE * MOST_PEOPLE;
    const Shared<float> fits_m2 = shared_array<float>();  // of a group's samples, to each skeleton
    const Shared<int> is_person = shared_array<int>(4 * N_PAIRS);
    const int count = counts[0];
    const int n = n_groups[0];
    const auto person_proba = [&](int i) { return 1 - proba[(i + 1) * n_classes - 1]; };

    for (int at = threadIdx.x; at < n * count; at += blockDim.x) {
        float fit = 0;
        float total = 0;
        for (int joint = 0; joint < n_joints; ++joint) {
            const Vote vote = read_vote(table, room, joint, at % count);
            const int first = (at / count * n_joints + joint) * JOINT_FIELDS;
            const Point point = {skeletons[first + X], skeletons[first + Y], skeletons[first + Z]};
            const float inverse = 1 / (square(vote.spread) + square(CHEST_BLUR_M));
            fit += inverse / (1 + squared_distance(vote.at, point) * inverse / 4);
            total += inverse;
        }
        fits[at] = fit / total;
    }
    __syncthreads();

    for (int pair = threadIdx.x; pair < n * n; pair += blockDim.x) {
        float sum = 0;
        for (int i = 0; i < count; ++i) {
            if (groups[i] == pair / n) sum += fits[pair % n * count + i] * areas_m2[i] * person_proba(i);
        }
        fits_m2[pair] = sum;
    }
    __syncthreads();

    unsigned kept = 0;  // a bit for each group that is not part of an earlier one
    for (int group = 0; group < n; ++group) {
        float best = 0;
        for (int other = 0; other < group; ++other) {
            if (kept >> other & 1) best = fmaxf(best, fits_m2[group * n + other]);
        }
        if (best < SAME_PERSON * fits_m2[group * n + group]) kept |= 1 << group;
    }
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        int owner = NO_GROUP;
        float best = LEAST_FIT;
        for (int group = 0; group < n && person_proba(i) > GROUPED_PROBA; ++group) {
            if (kept >> group & 1 && fits[group * count + i] > best) {
                owner = group;
                best = fits[group * count + i];
            }
        }
        owners[i] = owner;
    }
    __syncthreads();

    for (int group = threadIdx.x; group < n; group += blockDim.x) {
        float whole_m2 = 0;
        float person_m2 = 0;
        for (int i = 0; i < count; ++i) {
            if (owners[i] != group) continue;
            whole_m2 += areas_m2[i];
            person_m2 += areas_m2[i] * person_proba(i);
        }
        is_person[group] = person_m2 >= LEAST_PERSON_M2 && person_m2 > LEAST_PERSON_PROBA * whole_m2;
    }
    __syncthreads();

    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        const int owner = owners[i];
        if (owner == NO_GROUP) continue;
        int zone = 0;
        for (int group = 0; group <= owner; ++group) zone += is_person[group];
        seeds[places[i]] = is_person[owner] ? zone : NO_PERSON;
    }
}
