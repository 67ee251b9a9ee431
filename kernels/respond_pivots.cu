// The responses that set the thresholds of a batch of large nodes, for the frames of one chunk.
// A block owns a node. A thread takes every so-manyth pair of a bin and a candidate.
#include "node_rows.cuh"

extern "C" __global__ void respond_pivots(SEARCH_PARAMETERS, int first_entry, Out<short> pivots, CHUNK_PARAMETERS) {
    const Search search = SEARCH;
    const Chunk chunk = CHUNK;
    if (first_entry + (int)blockIdx.x >= search.n_entries()) return;
    const NodeRows node(search, first_entry + blockIdx.x);
    for (int pair = threadIdx.x; pair < n_bins * n_candidates; pair += blockDim.x) {
        const Pixel pixel = pixels[node.sample(node.pivot_row(pair / n_candidates))];
        if (!chunk.holds(pixel.frame)) continue;
        const int value = response(chunk.view(pixel.frame), pixel, node.feature(pair % n_candidates));
        pivots[(int64)blockIdx.x * n_bins * n_candidates + pair] = value;
    }
}
