// How many rows each node looks at in a round, for frames that pass through in chunks.
// A block owns a node at a time. A node with over `most_samples` is left for a later launch, and has none.
#include "node_rows.cuh"

extern "C" __global__ void count_rows(SEARCH_PARAMETERS, int most_samples, Out<int> row_counts) {
    const Search search = SEARCH;
    for (int entry = blockIdx.x; entry < search.n_entries(); entry += gridDim.x) {
        if (open_nodes[search.node_at(entry)].n_samples > most_samples) continue;
        const NodeRows node(search, entry);
        if (threadIdx.x == 0) row_counts[1 + entry] = node.n_rows;
    }
}
