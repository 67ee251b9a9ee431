// The records and constants of gpuforest/backends/layout.py, and the types of kernel arguments.
#pragma once

#ifdef __CUDACC__  // On a CPU, the exported library supplies its own.
#pragma nv_diag_suppress 177  // no kernel uses every constant
template <class T> using In = const T* __restrict__;
template <class T> using Out = T* __restrict__;

template <class T> using Shared = T*;  // what threads hand to one another across a barrier is not restricted

// The block's shared memory, from a byte offset on.
template <class T> __device__ inline Shared<T> shared_array(int offset = 0) {
    extern __shared__ __align__(16) unsigned char shared_bytes[];
    return reinterpret_cast<T*>(shared_bytes + offset);
}
#endif

// `#pragma unroll`, for the headers that a CPU's compiler sees too.
#if defined(__CUDACC__) || defined(__clang__)
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

using int64 = long long;
using uint64 = unsigned long long;

constexpr int FAR = 65535;
constexpr int NO_LABEL = 255;
constexpr int MAX_RADIUS_PX = 8191;
constexpr int MAX_RESPONSE = 32767;
constexpr int VALUE_MAX = 32767;
constexpr int OFFSET_BITS = 15;
constexpr int SOURCE_BITS = 4;
constexpr int SOURCE_MASK = 15;
constexpr int IS_VALUE = 128;
constexpr int PLANE_ZERO = 32768;
constexpr int LARGEST_GAP = 32768;
constexpr double LARGEST_STEP = 4.0;
constexpr int PROBABILITY_BITS = 20;
constexpr int RECIPROCAL_BITS = 30;

struct alignas(16) Frame { int64 offset; int width, height; };
struct Pixel { int frame; short x, y, radius; unsigned short depth; };
struct alignas(8) Feature { short ux, uy, vx, vy; };
struct alignas(16) Node { Feature feature; int threshold, child; };

// What a launch writes: the labels, the votes, the labels and confidence, or those two and the probabilities.
enum Answer { LABELS, VOTES, CONFIDENCE, PROBABILITIES };

__device__ inline bool is_reading(int depth) { return (depth != 0) & (depth != FAR); }

// Where the softmax table holds the evidence for a score, given the best score.
__device__ inline unsigned softmax_gap(int best, int score) {
    return min((unsigned)best - (unsigned)score, (unsigned)LARGEST_GAP);
}

__device__ inline float probability_of(int evidence, int64 total) { return (float)evidence / (float)total; }

// The float64 quotient, rounded to float32. Where both numbers are exact in float32, its own division
// gives the same bits, and most cards do it far faster.
__device__ inline float share_of(int part, int64 total) {
    return total <= 1 << 24 ? (float)part / (float)(int)total : (float)((double)part / (double)total);
}
