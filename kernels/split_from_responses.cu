// As split_nodes, for a batch of nodes whose responses were gathered while the frames passed through.
// A block owns a node at a time.
#include "splitting.cuh"

extern "C" __global__ void __launch_bounds__(256, 4) split_from_responses(
    SEARCH_PARAMETERS, OUTCOME_PARAMETERS, In<int> row_starts, int first_row, int end_row, In<short> responses
) {
    const Search search = SEARCH;
    const Outcome outcome = OUTCOME;
    for (int entry = blockIdx.x; entry < search.n_entries(); entry += gridDim.x) {
        const int start = row_starts[entry];
        if (first_row == 0 && defers(search, outcome, entry)) continue;
        if (start < first_row || start >= end_row || start == row_starts[entry + 1]) continue;
        NodeRows node(search, entry);
        auto stored = [&](int row, int candidate) -> int {
            return responses[(int64)(start - first_row + row) * n_candidates + candidate];
        };
        auto pivot = [&](int bin, int candidate) { return stored(node.pivot_row(bin), candidate); };
        split_node(node, outcome, pivot, [&](int first_candidate, int run) {
            const Slice slice = slices()[run];
            node.count(
                first_candidate, slice.first_row, slice.first_row + slice.n_rows, [](const Pixel&) { return Row{}; },
                [&](const Row&, int row, int candidate, Feature) { return stored(row, candidate); }
            );
        });
    }
}
