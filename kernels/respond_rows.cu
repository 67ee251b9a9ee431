// The responses of a batch of nodes' rows to their candidates, for the frames of one chunk.
// A block owns a node at a time. Most rows are in other chunks, so a warp sifts 32 rows at once, a lane to each.
// It then takes those that are left one by one, and a lane takes every 32nd candidate.
#include "node_rows.cuh"
#include "threads.cuh"

extern "C" __global__ void respond_rows(
    SEARCH_PARAMETERS, In<int> row_starts, int first_row, int end_row, Out<short> responses, CHUNK_PARAMETERS
) {
    const Search search = SEARCH;
    const Chunk chunk = CHUNK;
    const int lane = threadIdx.x % WARP;
    const int n_warps = blockDim.x / WARP;
    for (int entry = blockIdx.x; entry < search.n_entries(); entry += gridDim.x) {
        const int start = row_starts[entry];
        if (start < first_row || start >= end_row || start == row_starts[entry + 1]) continue;
        const NodeRows node(search, entry);
        for (int first = threadIdx.x / WARP; first < node.n_rows; first += blockDim.x) {
            const int own_row = first + lane * n_warps;
            const bool is_held = own_row < node.n_rows && chunk.holds(pixels[node.sample(own_row)].frame);
            for (unsigned held = __ballot_sync(WHOLE_WARP, is_held); held != 0; held &= held - 1) {
                const int row = first + (__ffs(held) - 1) * n_warps;
                const Pixel pixel = pixels[node.sample(row)];
                const View view = chunk.view(pixel.frame);
                const int64 place = (int64)(start - first_row + row) * n_candidates;
                for (int candidate = lane; candidate < n_candidates; candidate += WARP) {
                    responses[place + candidate] = response(view, pixel, node.feature(candidate));
                }
            }
        }
    }
}
