// The brightness and hues of a grey or RGB image of 8 or 16 bits. A thread owns a pixel.
#include "appearance.cuh"
#include "threads.cuh"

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
#pragma unroll
    for (int image = BRIGHTNESS; image <= BLUE_SHARE; ++image) images[spot.in(image)] = first_image(image, red, green, blue);
}
