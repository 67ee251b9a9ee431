// The side of its node's split on which each sample falls, for the frames of one chunk.
// A warp owns a tile, and adds to that tile's count of samples that go left. A lane takes every 32nd row.
#include "probe.cuh"

extern "C" __global__ void mark_sides(
    In<Tile> tiles, int n_tiles, In<int> order, In<Pixel> pixels, int first_frame, int n_frames,
    In<Frame> frames, In<unsigned short> depth, In<Node> splits, Out<unsigned char> goes_left, Out<int> tile_left
) {
    const int64 number = thread_number() / WARP;
    const int lane = threadIdx.x % WARP;
    if (number >= n_tiles) return;  // whole warps leave together
    const Tile tile = tiles[number];
    const Node split = splits[tile.node];

    int n_left = 0;
    for (int row = lane; row < tile.n_rows; row += WARP) {
        const Pixel pixel = pixels[order[tile.position + row]];
        if ((unsigned)(pixel.frame - first_frame) >= (unsigned)n_frames) continue;
        const View view = stored_view(depth, frames[pixel.frame - first_frame]);
        const bool is_left = response(view, pixel, split.feature) <= split.threshold;
        goes_left[tile.first_row + row] = is_left;
        n_left += is_left;
    }
    n_left = sum_over_warp(n_left);
    if (lane == 0) tile_left[number] += n_left;
}
