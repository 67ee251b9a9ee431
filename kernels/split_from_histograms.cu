// As split_nodes, for a batch of large nodes whose histograms many blocks have added up. A block owns a node.
#include "splitting.cuh"

extern "C" __global__ void __launch_bounds__(SEARCH_THREADS, 4) split_from_histograms(
    SEARCH_PARAMETERS, OUTCOME_PARAMETERS, LARGE_PARAMETERS, In<short> pivots, In<int> histograms
) {
    const Search search = SEARCH;
    const LargeNodes batch = LARGE;
    if (!batch.has(blockIdx.x)) return;
    clear_counts();
    const NodeRows node(search, batch.number(blockIdx.x), 0);
    const Columns columns(node.round);
    auto start = [&](int first) {
        if (!columns.is_owner()) return;
        const int candidate = columns.owned(first);
        set_thresholds(columns, batch.n_bins, [&](int bin) -> int { return pivots[batch.pivot_at(blockIdx.x, min(bin, batch.n_bins - 1), candidate)]; });
    };
    split_node(node, columns, OUTCOME, start, [&](int first, int first_run, int end_run) {
        const int n_slots = search.has_gradients() ? N_SLOTS : end_run - first_run;
        ROLLED for (int slot = 0; columns.is_owner() && slot < n_slots; ++slot) {
            ROLLED for (int own = 0; own < OWN_BINS && columns.bin(own) < batch.n_bins; ++own) {
                const int64 at = batch.count_at(blockIdx.x, first_run + slot, columns.bin(own), columns.owned(first));
                counts()[slot * CELLS + own_cell(own)] = histograms[at];
            }
        }
    });
}
