// The headers of gpuforest's CUDA kernels, which hold the arithmetic, and what they need to compile for a CPU.
#pragma once
#include <cfloat>
#include <cmath>
#include <cstdlib>

#if defined(__FAST_MATH__) || FLT_EVAL_METHOD != 0
#error "the labels are exact only where each float operation is rounded as IEEE 754 says"
#endif
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "model files are little-endian"
#endif

namespace gpuforest {

template <class T> using In = const T* __restrict__;
template <class T> using Out = T* __restrict__;

// The standard library's return references, which keep loops from becoming vector code.
template <class T> constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T max(T a, T b) { return a < b ? b : a; }
using std::abs;
using std::sqrt;

#define __device__
#include "kernels/appearance.cuh"
#include "kernels/probe.cuh"
#include "kernels/refinement.cuh"
#include "kernels/scene.cuh"
#include "kernels/units.cuh"
#undef __device__

constexpr int rounded_up(int count, int step) { return (count + step - 1) / step * step; }

// In two loops, since the first becomes vector code and the second's end is easy to predict.
template <class T> int first_largest(const T* values, int count) {
    T largest = values[0];
    for (int k = 0; k < count; ++k) largest = max(largest, values[k]);
    int first = 0;
    while (values[first] != largest) ++first;
    return first;
}

// A length in the world times the focal length, held where any more would give the largest radius anyway.
inline int span_of(int length, double focal_px) { return (int)min(rint(length * focal_px), (double)MAX_RADIUS_PX * FAR); }

}  // namespace gpuforest
