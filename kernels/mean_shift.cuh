// Mean shift by one warp, among votes that are each a Student's t with its own spread.
// A lane owns a stretch of neighbouring votes. `vote_of(i)` gives a Vote, and every lane gets every answer.
#pragma once
#include "bodies.cuh"
#include "threads.cuh"

struct Stretch { int start, stop; };

__device__ inline Stretch own_stretch(int count) {
    const int length = (count + WARP - 1) / WARP;
    const int lane = threadIdx.x % WARP;
    return {min(lane * length, count), min((lane + 1) * length, count)};
}

template <class VoteOf> struct MeanShift {
    VoteOf vote_of;
    Stretch own;
    float blur_m;
    float least_weight;

    __device__ float inverse_variance(const Vote& vote) const {
        return 1 / (3 * (square(vote.spread) + square(blur_m)));
    }

    // The height of a vote's peak, or 0 if that is negligible.
    __device__ float peak(const Vote& vote) const {
        const float inverse = inverse_variance(vote);
        const float weight = vote.weight * inverse * sqrtf(inverse);
        return weight >= least_weight ? weight : 0;
    }

    // Moves `at` by one step, and returns the density where it was.
    __device__ float shift(Point& at) const {
        float density = 0;
        float total = 0;
        Point moment = {0, 0, 0};
#pragma unroll 1  // which would double the registers
        for (int i = own.start; i < own.stop; ++i) {
            const Vote vote = vote_of(i);
            const float inverse = inverse_variance(vote);
            const float closeness = 1 / (1 + squared_distance(vote.at, at) * inverse);
            const float height = peak(vote) * closeness * closeness * closeness;
            const float pull = height * closeness * inverse;
            density += height;
            total += pull;
            moment.x += pull * (vote.at.x - at.x);
            moment.y += pull * (vote.at.y - at.y);
            moment.z += pull * (vote.at.z - at.z);
        }
        total = sum_over_warp(total);
        at.x += sum_over_warp(moment.x) / total;
        at.y += sum_over_warp(moment.y) / total;
        at.z += sum_over_warp(moment.z) / total;
        return sum_over_warp(density);
    }
};

// Returns false, and leaves `mode` alone, if the votes have no weight.
template <class VoteOf> __device__ inline bool find_mode(VoteOf vote_of, int count, float blur_m, Point& mode) {
    MeanShift<VoteOf> votes = {vote_of, own_stretch(count), blur_m, 0};
    const Stretch own = votes.own;
    float heaviest = 0;
    for (int i = own.start; i < own.stop; ++i) heaviest = fmaxf(heaviest, votes.peak(vote_of(i)));
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        heaviest = fmaxf(heaviest, __shfl_xor_sync(WHOLE_WARP, heaviest, distance));
    }
    if (heaviest == 0) return false;
    votes.least_weight = NEGLIGIBLE * heaviest;

    float total = 0;
    for (int i = own.start; i < own.stop; ++i) total += votes.peak(vote_of(i));
    float before = 0;  // the weight of the lanes before this one
    for (int distance = 1; distance < WARP; distance *= 2) {
        const float other = __shfl_xor_sync(WHOLE_WARP, total, distance);
        if (threadIdx.x & distance) before += other;
        total += other;
    }

    float densest = -1;
#pragma unroll 1
    for (int start = 0; start < N_STARTS; ++start) {
        const float quantile = total * (start + 0.5f) / N_STARTS;
        float running = before;
        int n_below = 0;
#pragma unroll 1
        for (int i = own.start; i < own.stop; ++i) {
            running += votes.peak(vote_of(i));
            n_below += running < quantile;
        }
        Point at = vote_of(sum_over_warp(n_below)).at;
        votes.shift(at);
        const float density = votes.shift(at);
        if (density > densest) {
            densest = density;
            mode = at;
        }
    }
    for (int i = 0; i < N_ITERATIONS; ++i) votes.shift(mode);
    return true;
}
