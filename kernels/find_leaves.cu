// The leaf of one tree for each of a list of pixels, for the frames of one chunk.
// A thread owns a pixel at a time.
#include "chunk_samples.cuh"

extern "C" __global__ void find_leaves(
    CHUNK_PARAMETERS, In<Pixel> pixels, int n_pixels, In<Node> nodes, Out<int> leaves
) {
    visit_samples(CHUNK, pixels, n_pixels, [&](int64 sample, bool is_there) {
        if (!is_there) return;
        const Pixel pixel = pixels[sample];
        int at = 0;
        for (Node node = nodes[at]; node.child != 0; node = nodes[at]) {
            at = node.child + (CHUNK.response_at(pixel, node.feature) > node.threshold);
        }
        leaves[sample] = at;
    });
}
