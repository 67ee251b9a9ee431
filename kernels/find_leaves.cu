// The leaf of one tree for each of a list of pixels, for the frames of one chunk.
// A thread owns a pixel.
#include "probe.cuh"
#include "threads.cuh"

extern "C" __global__ void find_leaves(
    CHUNK_PARAMETERS, In<Pixel> pixels, int n_pixels, In<Node> nodes, Out<int> leaves
) {
    if (thread_number() >= n_pixels) return;
    const Pixel pixel = pixels[thread_number()];
    if (!CHUNK.holds(pixel.frame)) return;
    const View view = CHUNK.view(pixel.frame);
    int at = 0;
    for (Node node = nodes[at]; node.child != 0; node = nodes[at]) {
        at = node.child + (response(view, pixel, node.feature) > node.threshold);
    }
    leaves[thread_number()] = at;
}
