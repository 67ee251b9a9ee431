// Whether each sample goes right at its node's split, for the frames of one chunk. A thread owns a sample at a time.
#include "chunk_samples.cuh"
#include "levels.cuh"

extern "C" __global__ void probe_sides(
    CHUNK_PARAMETERS, In<Pixel> pixels, int n_pixels, In<Listing> listings, In<Node> splits, Out<unsigned char> goes_right
) {
    visit_samples(CHUNK, pixels, n_pixels, [&](int64 sample, bool is_there) {
        if (!is_there || listings[sample].node < 0) return;
        const Pixel pixel = pixels[sample];
        const Node split = splits[listings[sample].node];
        goes_right[sample] = CHUNK.response_at(pixel, split.feature) > split.threshold;
    });
}
