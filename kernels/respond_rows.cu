// Fills the table with the responses of rows `first_row` to `end_row`, for the frames of one chunk.
// A warp sifts 32 samples at once, a lane to each. It then takes those with a row one by one, and a lane takes
// every 32nd candidate, so a warp probes around one pixel and neighbouring warps in one frame.
#include "chunk_samples.cuh"
#include "node_rows.cuh"

extern "C" __global__ void respond_rows(
    CHUNK_PARAMETERS, SEARCH_PARAMETERS, int n_pixels, In<Listing> listings, int first_row, int end_row, Out<short> table
) {
    const Search search = SEARCH;
    const Source source = {CHUNK};
    const int lane = threadIdx.x % WARP;
    const int width = rounds[first_round].n_candidates;
    visit_samples(source.chunk, pixels, n_pixels, [&](int64 own, bool is_there) {
        const bool is_wanted = is_there && listings[own].row >= first_row && listings[own].row < end_row;
        for (unsigned wanted = __ballot_sync(WHOLE_WARP, is_wanted); wanted != 0; wanted &= wanted - 1) {
            const int sample = own - lane + __ffs(wanted) - 1;
            const Listing listing = listings[sample];
            const Pixel pixel = pixels[sample];
            const Row row = source.locate(sample, pixel);
            const int first_feature = search.first_feature(open_nodes[listing.node].key);
            for (int place = lane; place < width; place += WARP) {
                const int original = first_round ? survivors[search.survivors_of(listing.node, first_round) + place] : place;
                const Feature feature = features[first_feature + original];
                const Probes probes = probes_of(feature.ux, feature.uy, feature.vx, feature.vy, n_planes);
                table[(int64)(listing.row - first_row) * width + place] =
                    n_coarse ? source.chunk.any_response(pixel, probes) : source.probed(row, probes);
            }
        }
    });
}
