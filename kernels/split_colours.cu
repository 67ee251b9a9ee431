// The brightness and hues of a grey or RGB image of 8 or 16 bits. A thread owns a pixel.
#include "appearance.cuh"
#include "threads.cuh"

// MIDDLE goes in first, so that the division rounds down for either sign.
__device__ inline int share_over(int own, int green) {
    const int both = own + green + DARK;
    return (unsigned)((own - green) * HUE_SCALE + MIDDLE * both) / (unsigned)both;
}

extern "C" __global__ void split_colours(
    APPEARANCE_PARAMETERS, In<unsigned char> picture, int n_components, int component_bytes, Out<unsigned short> images
) {
    const Spot spot = OWN_SPOT;
    if (spot.pixel.frame >= n_frames) return;
    auto component = [&](int k) {  // one byte stands for both halves of 16 bits
        const int64 at = (thread_number() * n_components + min(k, n_components - 1)) * component_bytes;
        return (picture[at] | picture[at + component_bytes - 1] << 8) >> 1;
    };
    const int red = component(0);
    const int green = component(1);
    const int blue = component(2);
    images[spot.in(BRIGHTNESS)] = (red + green + green + blue) >> 2;
    images[spot.in(RED_SHARE)] = share_over(red, green);
    images[spot.in(BLUE_SHARE)] = share_over(blue, green);
}
