// The stable partition of each run: samples that go left first, then the rest.
// A warp owns a tile, whose two destinations the host has worked out from the tiles' counts. Lanes
// find their places among 32 rows with a ballot.
#include "layout.cuh"

extern "C" __global__ void reorder(
    In<Tile> tiles, int n_tiles, In<int> destinations, In<unsigned char> goes_left, In<int> order, Out<int> reordered
) {
    const int64 number = thread_number() / WARP;
    const int lane = threadIdx.x % WARP;
    if (number >= n_tiles) return;  // whole warps leave together
    const Tile tile = tiles[number];

    int left = destinations[2 * number], right = destinations[2 * number + 1];
    for (int start = 0; start < tile.n_rows; start += WARP) {
        const int row = start + lane;
        const bool is_left = row < tile.n_rows && goes_left[tile.first_row + row];
        const unsigned lefts = __ballot_sync(WHOLE_WARP, is_left);
        const int lefts_before = __popc(lefts & ((1u << lane) - 1));
        if (row < tile.n_rows) {
            reordered[is_left ? left + lefts_before : right + (lane - lefts_before)] = order[tile.position + row];
        }
        left += __popc(lefts);
        right += min(WARP, tile.n_rows - start) - __popc(lefts);
    }
}
