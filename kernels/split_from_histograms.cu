// As split_nodes, for a batch of large nodes whose histograms many blocks have added up.
// A block owns a node at a time.
#include "splitting.cuh"

extern "C" __global__ void __launch_bounds__(256, 4) split_from_histograms(
    SEARCH_PARAMETERS, OUTCOME_PARAMETERS, int first_entry, int end_entry, int n_histograms, In<short> pivots,
    In<int> histograms
) {
    const Search search = SEARCH;
    for (int entry = first_entry + blockIdx.x; entry < min(end_entry, search.n_entries()); entry += gridDim.x) {
        const NodeRows node(search, entry);
        const int64 place = entry - first_entry;
        auto pivot = [&](int bin, int candidate) -> int { return pivots[(place * n_bins + bin) * n_candidates + candidate]; };
        split_node(node, OUTCOME, pivot, [&](int first_candidate, int run) {
            for (int channel = 0; channel < (node.has_gradients() ? 3 : 1); ++channel) {
                const int64 first_bin = (place * n_histograms + run + channel) * n_bins;
                for (int cell = threadIdx.x; cell < node.n_cells(); cell += blockDim.x) {
                    const int64 at = (first_bin + node.bin_of(cell)) * n_candidates;
                    counts()[channel * CELLS + cell] += histograms[at + node.candidate_of(first_candidate, cell)];
                }
            }
        });
    }
}
