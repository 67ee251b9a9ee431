// Responses of samples to their nodes' candidates, for the frames of one chunk.
// A block owns a tile of rows. A thread takes every blockDim-th (row, candidate) pair, so a warp
// probes around one or two pixels and writes neighbouring responses.
#include "probe.cuh"

extern "C" __global__ void respond(
    In<Tile> tiles, In<int> order, In<Pixel> pixels, int first_frame, int n_frames, In<Frame> frames,
    In<unsigned short> depth, In<Feature> features, In<int> first_feature, int width, Out<short> responses
) {
    const Tile tile = tiles[blockIdx.x];
    const int first = first_feature[tile.node];
    for (int pair = threadIdx.x; pair < tile.n_rows * width; pair += blockDim.x) {
        const int row = pair / width, candidate = pair - row * width;
        const Pixel pixel = pixels[order[tile.position + row * tile.stride]];
        if ((unsigned)(pixel.frame - first_frame) >= (unsigned)n_frames) continue;
        const View view = stored_view(depth, frames[pixel.frame - first_frame]);
        responses[(int64)tile.first_row * width + pair] = response(view, pixel, features[first + candidate]);
    }
}
