// The leaf of every tree for a list of pixels, for the frames of one chunk.
// A thread owns a pixel.
#include "probe.cuh"

extern "C" __global__ void find_leaves(
    In<Pixel> pixels, int n_pixels, int first_frame, int n_frames, In<Frame> frames, In<unsigned short> depth,
    In<Node> nodes, In<int> roots, int n_trees, Out<int> leaves
) {
    if (thread_number() >= n_pixels) return;
    const Pixel pixel = pixels[thread_number()];
    if ((unsigned)(pixel.frame - first_frame) >= (unsigned)n_frames) return;
    const View view = stored_view(depth, frames[pixel.frame - first_frame]);
    for (int tree = 0; tree < n_trees; ++tree) {
        leaves[(int64)tree * n_pixels + thread_number()] = find_leaf(view, pixel, nodes, roots[tree]);
    }
}
