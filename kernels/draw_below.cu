// Random whole numbers under a limit. A thread owns one.
#include "draws.cuh"
#include "threads.cuh"

extern "C" __global__ void draw_below(uint64 key, int count, int limit, Out<int> out) {
    if (thread_number() < count) out[thread_number()] = below(derive(key, thread_number()), limit);
}
