// The planes of an image, each into its slot of a frame's planes unless that is -1. A thread owns a pixel.
#include "appearance.cuh"
#include "threads.cuh"

extern "C" __global__ void write_appearance_planes(
    APPEARANCE_PARAMETERS, In<unsigned short> depth, In<unsigned short> first, In<unsigned short> second,
    int brightness_fine, int brightness_medium, int brightness_coarse, int brightness_local, int edges_across,
    int edges_down, int texture, int lines, int redness, int blueness, int n_planes, Out<unsigned short> planes
) {
    const Spot spot = OWN_SPOT;
    if (spot.pixel.frame >= n_frames) return;
    const bool has_reading = is_reading(depth[thread_number()]);
    const int slots[N_APPEARANCE_PLANES] = {
        brightness_fine, brightness_medium, brightness_coarse, brightness_local, edges_across, edges_down, texture, lines, redness, blueness};
#pragma unroll
    for (int plane = 0; plane < N_APPEARANCE_PLANES; ++plane) {
        if (slots[plane] < 0) continue;
        const int64 at = ((spot.pixel.frame * n_planes + slots[plane]) * height + spot.pixel.row) * width + spot.pixel.column;
        planes[at] = has_reading ? appearance_value(plane, Layers{spot, first}, Layers{spot, second}) + 1 : FAR;
    }
}
