// The constants of gpuforest/backends/bodies.py, which explains them.
#pragma once
#include "layout.cuh"

constexpr int STEPS_PER_MM = 16;
constexpr int NOISE_FLOOR_MM = 10;
constexpr int NOISE_GROWTH = 67;
constexpr int STEEPEST_SLOPE = 2;
constexpr int ENLARGING_MM = 100;
constexpr unsigned DITHER_ACROSS = 3242174889u;
constexpr unsigned DITHER_DOWN = 2447445414u;

constexpr float OFFSET_UNIT_M = 0.15f;
constexpr float SPREAD_UNIT_M = 0.15f;
constexpr float LEAST_SPREAD_M = 0.008f;
constexpr float LARGEST_LOG_SPREAD = 4.0f;
constexpr float LEAST_EXPONENT = -30.0f;
constexpr int CONTEXT_SAMPLES = 150;

enum VoteField { X, Y, Z, SPREAD, VOTE_WEIGHT, VOTE_FIELDS };
constexpr int SUPPORT = 4;
constexpr int AGREEMENT = 5;
constexpr int JOINT_FIELDS = 6;

constexpr int N_STARTS = 6;
constexpr int N_ITERATIONS = 5;
constexpr float NEGLIGIBLE = 0.003f;
constexpr float JOINT_BLUR_M = 0.07f;
constexpr float SUPPORT_M = 0.08f;
constexpr float LEAST_WEIGHT_M2 = 1e-12f;

constexpr int MOST_PEOPLE = 16;
constexpr int NO_PERSON = 17;
constexpr int NECK = 1;
constexpr int SPINE = 2;
constexpr float GROUPED_PROBA = 0.4f;
constexpr float CHEST_BLUR_M = 0.08f;
constexpr float CHEST_RADIUS_M = 0.2f;
constexpr float CHEST_SPREADS = 1.2f;
constexpr float LEAST_GROUP_M2 = 0.02f;
constexpr float LEAST_FIT = 0.05f;
constexpr float SAME_PERSON = 0.55f;
constexpr float LEAST_PERSON_M2 = 0.03f;
constexpr float LEAST_PERSON_PROBA = 0.6f;

constexpr float MASK_PROBA = 0.5f;
constexpr float STRAY_M = 0.35f;
constexpr int NO_PART = 0xFF00;
constexpr int PART_BITS = 8;
enum ZoneSum { AREA, PERSON_AREA, PERSON_PROBA, PART_PROBA, LEAST_SPREAD, DETECTED, N_SUMS };
constexpr int DETECTOR_STEPS = 65535;

// A sample's group, before it has one or if it gets none.
constexpr int FREE = -1;
constexpr int NO_GROUP = -2;

__device__ inline int noise_mm(int depth_mm) {
    return NOISE_FLOOR_MM + ((depth_mm >> 4) * (depth_mm >> 4) * NOISE_GROWTH >> 16);
}

__device__ inline int gap_between(int a, int b) { return max(a - b, b - a); }

__device__ inline float square(float value) { return value * value; }

// To about five digits, from the series for a sixty-fourth of x. CUDA's own would fuse products with sums.
__device__ inline float exponential(float x) {
    const float t = fmaxf(x, LEAST_EXPONENT) / 64;
    float power = 1 + t * (1 + t * (1 / 2.0f + t * (1 / 6.0f + t * (1 / 24.0f))));
    for (int i = 0; i < 6; ++i) power *= power;
    return power;
}

// The context is made from every so-manyth sample of a zone.
__device__ inline int context_step(int count) { return count / CONTEXT_SAMPLES + 1; }

struct Point { float x, y, z; };
struct Vote { Point at; float spread, weight; };

__device__ inline float squared_distance(Point a, Point b) {
    return square(a.x - b.x) + square(a.y - b.y) + square(a.z - b.z);
}

// Sample `i`'s vote in a table whose rows are `room` long. `joint` counts on through the zones.
__device__ inline Vote read_vote(In<float> table, int room, int joint, int i) {
    const int at = joint * VOTE_FIELDS * room + i;
    const Point point = {table[at + X * room], table[at + Y * room], table[at + Z * room]};
    return {point, table[at + SPREAD * room], table[at + VOTE_WEIGHT * room]};
}
