// Depth as a camera gave it, turned into whole units in 16 bits, with 0 for no reading.
// A warp owns 256 pixels in a row, and a thread every 32nd of them. Blocks share nothing.
#include "threads.cuh"
#include "units.cuh"

constexpr int PIXELS_PER_THREAD = 8;
constexpr double SMALLEST_FLOAT = 0x1p-149;
constexpr int LEAST_NORMAL_BITS = 1 << 23;

enum StoredType { UINT16, INT16, INT32, FLOAT32, FLOAT64 };

template <class T> __device__ inline double stored_as(In<unsigned char> bytes, int64 at) {
    return reinterpret_cast<const T&>(bytes[at * (int64)sizeof(T)]);
}

// CuPy compiles with -ftz=true, under which a plain conversion would turn a denormal reading into no reading.
__device__ inline double stored_float(In<unsigned char> bytes, int64 at) {
    const int bits = reinterpret_cast<const int&>(bytes[at * (int64)sizeof(int)]);
    return bits > 0 && bits < LEAST_NORMAL_BITS ? bits * SMALLEST_FLOAT : (double)__int_as_float(bits);
}

__device__ inline double stored_value(In<unsigned char> bytes, int type, int64 at) {
    switch (type) {
        case UINT16: return stored_as<unsigned short>(bytes, at);
        case INT16: return stored_as<short>(bytes, at);
        case INT32: return stored_as<int>(bytes, at);
        case FLOAT32: return stored_float(bytes, at);
        default: return stored_as<double>(bytes, at);
    }
}

// `balance` gains that of each reading.
extern "C" __global__ void convert_depth(
    In<unsigned char> stored, int type, int64 n_pixels, double scale, Out<unsigned short> depth, Out<int64> balance
) {
    const int lane = threadIdx.x % WARP;
    const int64 first = (thread_number() - lane) * PIXELS_PER_THREAD + lane;
    int own_balance = 0;
    for (int i = 0; i < PIXELS_PER_THREAD; ++i) {
        const int64 at = first + i * WARP;
        if (at >= n_pixels) break;
        const Converted converted = to_units(stored_value(stored, type, at), scale);
        depth[at] = converted.depth;
        own_balance += converted.balance;
    }
    const int warp_balance = sum_over_warp(own_balance);
    if (lane == 0 && warp_balance != 0) add_atomically(balance[0], warp_balance);
}
