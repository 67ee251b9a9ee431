// The responses that set the thresholds of a batch of large nodes, as far as the source holds them.
// A block owns a node. A thread takes every so-manyth candidate.
#include "histograms.cuh"

extern "C" __global__ void respond_pivots(SEARCH_PARAMETERS, SOURCE_PARAMETERS, LARGE_PARAMETERS, Out<short> pivots) {
    const Search search = SEARCH;
    const Source source = SOURCE;
    const LargeNodes batch = LARGE;
    if (!batch.has(blockIdx.x)) return;
    const NodeRows node(search, batch.number(blockIdx.x), 0);
    for (int bin = 0; bin < batch.n_bins; ++bin) {
        const int sample = node.sample(node.pivot_row(bin), node.run_of(node.pivot_row(bin)));
        if (!source.holds(pixels[sample])) continue;
        const Row row = source.locate(sample, pixels[sample]);
        for (int place = threadIdx.x; place < batch.n_candidates; place += blockDim.x) {
            source.responding(node.candidate(place, n_planes), [&](auto respond) {
                pivots[batch.pivot_at(blockIdx.x, bin, place)] = respond(row);
            });
        }
    }
}
