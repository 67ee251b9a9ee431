// The responses of a list of pixels to a list of features, for the frames of one chunk.
// A thread owns one response, so a warp probes around one or two pixels.
#include "chunk.cuh"
#include "threads.cuh"

extern "C" __global__ void respond(
    CHUNK_PARAMETERS, In<Pixel> pixels, int n_pixels, In<Feature> features, int n_features, Out<short> responses
) {
    if (thread_number() / n_features >= n_pixels) return;
    const Pixel pixel = pixels[thread_number() / n_features];
    if (!CHUNK.holds(pixel.frame)) return;
    responses[thread_number()] = CHUNK.response_at(pixel, features[thread_number() % n_features]);
}
