// The responses of a batch of nodes' rows to their candidates, for the frames of one chunk.
// A block owns a node at a time, and a warp a row. A lane takes every 32nd candidate.
#include "node_rows.cuh"

extern "C" __global__ void respond_rows(
    SEARCH_PARAMETERS, In<int> row_starts, int first_row, int end_row, Out<short> responses, CHUNK_PARAMETERS
) {
    const Search search = SEARCH;
    const Chunk chunk = CHUNK;
    for (int entry = blockIdx.x; entry < search.n_entries(); entry += gridDim.x) {
        const int start = row_starts[entry];
        if (start < first_row || start >= end_row || start == row_starts[entry + 1]) continue;
        const NodeRows node(search, entry);
        for (int row = threadIdx.x / WARP; row < node.n_rows; row += blockDim.x / WARP) {
            const Pixel pixel = pixels[node.sample(row)];
            if (!chunk.holds(pixel.frame)) continue;
            const View view = chunk.view(pixel.frame);
            const int64 first = (int64)(start - first_row + row) * n_candidates;
            for (int candidate = threadIdx.x % WARP; candidate < n_candidates; candidate += WARP) {
                responses[first + candidate] = response(view, pixel, node.feature(candidate));
            }
        }
    }
}
