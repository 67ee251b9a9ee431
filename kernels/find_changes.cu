// How brightness changes from place to place and from one size of box to another. A thread owns a pixel.
#include "appearance.cuh"
#include "threads.cuh"

extern "C" __global__ void find_changes(APPEARANCE_PARAMETERS, In<unsigned short> means, Out<unsigned short> images) {
    const Spot spot = OWN_SPOT;
    if (spot.pixel.frame >= n_frames) return;
    images[spot.in(FINE_BRIGHTNESS)] = means[spot.in(MEAN_1)];
    images[spot.in(CHANGE_ACROSS)] = abs(means[spot.in(MEAN_1, 0, 1)] - means[spot.in(MEAN_1, 0, -1)]);
    images[spot.in(CHANGE_DOWN)] = abs(means[spot.in(MEAN_1, 1, 0)] - means[spot.in(MEAN_1, -1, 0)]);
    images[spot.in(CONTRAST)] = abs(means[spot.in(MEAN_2)] - means[spot.in(MEAN_5)]);
}
