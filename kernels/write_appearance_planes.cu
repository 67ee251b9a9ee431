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
    auto write = [&](int slot, int value) {
        const int64 at = ((spot.pixel.frame * n_planes + slot) * height + spot.pixel.row) * width + spot.pixel.column;
        if (slot >= 0) planes[at] = has_reading ? value + 1 : FAR;
    };
    auto sides = [&](int down, int across) { return second[spot.in(SMOOTH, down, across)] + second[spot.in(SMOOTH, -down, -across)]; };
    write(brightness_fine, first[spot.in(MEAN_1)]);
    write(brightness_medium, first[spot.in(MEAN_3)]);
    write(brightness_coarse, first[spot.in(MEAN_8)]);
    write(brightness_local, ((first[spot.in(MEAN_2)] - first[spot.in(MEAN_20)]) >> 1) + MIDDLE);
    write(edges_across, second[spot.in(EDGES_ACROSS)]);
    write(edges_down, second[spot.in(EDGES_DOWN)]);
    write(texture, second[spot.in(TEXTURE)]);
    write(lines, ((max(max(sides(0, 4), sides(4, 0)), max(sides(3, 3), sides(3, -3))) - sides(0, 0)) >> 2) + MIDDLE);
    if (redness >= 0) write(redness, first[spot.in(REDNESS)]);
    if (blueness >= 0) write(blueness, first[spot.in(BLUENESS)]);
}
