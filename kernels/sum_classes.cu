// For each label, its pixels' count and their sums of depth times column, depth times row, and depth.
// A warp owns a patch 32 wide and 8 high, and a thread one column of it. Blocks share nothing.
// A patch holds few labels, so the warp sums one label at a time and adds to each total once.
#include "threads.cuh"

constexpr int PATCH_HEIGHT = 8;  // keeps a patch's sums inside 32 bits

__device__ inline int least_over_warp(int value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value = min(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    }
    return value;
}

extern "C" __global__ void sum_classes(
    In<unsigned short> depth, In<unsigned char> labels, int n_frames, int width, int height, Out<int64> sums
) {
    const unsigned across = (width + WARP - 1) / WARP;
    const unsigned down = (height + PATCH_HEIGHT - 1) / PATCH_HEIGHT;
    const unsigned patch = thread_number() / WARP;
    const int64 frame = patch / across / down;
    if (frame >= n_frames) return;
    const int left = patch % across * WARP;
    const int top = patch / across % down * PATCH_HEIGHT;
    const int lane = threadIdx.x % WARP;

    int own_labels[PATCH_HEIGHT];
    int own_depths[PATCH_HEIGHT];
#pragma unroll
    for (int row = 0; row < PATCH_HEIGHT; ++row) {
        const bool is_inside = left + lane < width && top + row < height;
        const int64 at = (frame * height + top + row) * width + left + lane;
        own_labels[row] = is_inside ? labels[at] : NO_LABEL;
        own_depths[row] = is_inside ? depth[at] : 0;
    }

    for (int label = -1;;) {
        int next = NO_LABEL;
#pragma unroll
        for (int row = 0; row < PATCH_HEIGHT; ++row) {
            if (own_labels[row] > label) next = min(next, own_labels[row]);
        }
        label = least_over_warp(next);
        if (label == NO_LABEL) return;

        int count = 0;
        int z = 0;
        int z_row = 0;
#pragma unroll
        for (int row = 0; row < PATCH_HEIGHT; ++row) {
            if (own_labels[row] != label) continue;
            count += 1;
            z += own_depths[row];
            z_row += own_depths[row] * row;
        }
        const int64 patch_count = sum_over_warp(count);
        const int64 patch_z_column = sum_over_warp(z * lane);
        const int64 patch_z_row = sum_over_warp(z_row);
        const int64 patch_z = sum_over_warp(z);
        if (lane == 0) {
            add_atomically(sums[4 * label], patch_count);
            add_atomically(sums[4 * label + 1], patch_z_column + patch_z * left);
            add_atomically(sums[4 * label + 2], patch_z_row + patch_z * top);
            add_atomically(sums[4 * label + 3], patch_z);
        }
    }
}
