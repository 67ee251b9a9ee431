// How brightness changes from place to place and from one size of box to another. A thread owns a pixel.
#include "appearance.cuh"
#include "threads.cuh"

extern "C" __global__ void find_changes(APPEARANCE_PARAMETERS, In<unsigned short> means, Out<unsigned short> images) {
    const Spot spot = OWN_SPOT;
    if (spot.pixel.frame >= n_frames) return;
#pragma unroll
    for (int image = FINE_BRIGHTNESS; image <= CONTRAST; ++image) images[spot.in(image)] = second_image(image, Layers{spot, means});
}
