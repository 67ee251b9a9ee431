// The gains of gpuforest/backends/reference/gains.py, step for step, in float32. It needs --fmad=false.
#pragma once
#include "levels.cuh"

constexpr int FLOAT_ONE_BITS = 0x3F800000;
constexpr int FRACTION_MASK = 0x7FFFFF;
constexpr float FRACTION_STEP = 1.0f / (1 << 23);
constexpr float LEAST_SHARE = 1e-30f;

__device__ inline float xlog2x(float share) {
    const int bits = __float_as_int(share);
    const float linear = (float)(bits - FLOAT_ONE_BITS) * FRACTION_STEP;
    const float t = (float)(bits & FRACTION_MASK) * FRACTION_STEP;
    const float bend = ((t * -0.045149f + 0.148427f) * t + -0.267179f) * t + 0.441917f;
    return share * (linear + (t - t * t) * bend);
}

// The two sides of a split, to which the classes are added one at a time.
struct alignas(16) ClassSums {
    float left_terms, right_terms, left_mass, right_mass;

    __device__ void add(float left, float right, int gain) {
        if (gain == ENTROPY) {
            left_terms += xlog2x(left) + xlog2x(right);
        } else {
            left_terms += left * left_mass;
            right_terms += right * right_mass;
        }
        left_mass += left;
        right_mass += right;
    }

    __device__ float impurity(int gain) const {
        if (gain == ENTROPY) return xlog2x(left_mass) + xlog2x(right_mass) - left_terms;
        const float on_left = (left_terms + left_terms) / (left_mass + LEAST_SHARE);
        return on_left + (right_terms + right_terms) / (right_mass + LEAST_SHARE);
    }
};

// One channel's sums on each side of a split and in all, brought to the scale of the whole node.
struct Sums { float left, right, total; };

__device__ inline float newton_gain(Sums hessian, Sums gradient, float ridge) {
    const float left = hessian.left + ridge;
    const float right = hessian.right + ridge;
    const float whole = hessian.total + ridge;
    const float gap = gradient.left / left - gradient.right / right;
    const float penalty = gradient.total / whole * ridge * (gradient.total / (whole + ridge));
    return gap * (left * (right / (left + right))) * gap - penalty;
}
