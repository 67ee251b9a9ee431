// Carries seeds along each row or each column of a frame, and back. A thread owns a line.
// The first sweep makes keys of the seeds. Every sweep leaves the seeds that have come so far in `spread`.
#include "bodies.cuh"
#include "threads.cuh"

extern "C" __global__ void sweep_surfaces(
    In<unsigned short> seeds, In<unsigned short> depth, In<unsigned short> zones, int n_lines, int line_pitch,
    int length, int pitch, int pixel_scale, int first_key, int is_first, Out<int> keys, Out<unsigned short> spread
) {
    const int line = thread_number();
    if (line >= n_lines) return;
    int key = 0;
    int depth_mm = 0;
    int zone = 0;
    for (int turn = 0; turn < 2 * length; ++turn) {
        const bool is_back = turn >= length;
        const int at = line * line_pitch + (is_back ? 2 * length - 1 - turn : turn) * pitch;
        const int next_mm = depth[at];
        const int next_zone = next_mm == 0 ? 0 : zones[at];
        const int rise_mm = max(gap_between(next_mm, depth_mm) - noise_mm(depth_mm), 0);
        const int left = (key >> 16) - (depth_mm * pixel_scale >> 12) - STEPS_PER_MM * rise_mm;
        const int carried = left > 0 && next_zone == zone ? left << 16 | (key & 0xFFFF) : 0;
        const int seed = seeds[at];
        const int held = !is_first || is_back ? keys[at] : seed != 0 && next_zone != 0 ? first_key | seed : 0;
        key = max(held, carried);
        depth_mm = next_mm;
        zone = next_zone;
        keys[at] = key;
        if (is_back) spread[at] = key & 0xFFFF;
    }
}
