// Rows in the table of responses for the samples that the rounds look at, in nodes that have too few rows for all.
// A block owns a node at a time. A sample that two rounds look at keeps its later row.
#include "node_rows.cuh"

extern "C" __global__ void list_rows(SEARCH_PARAMETERS, int n_nodes, In<int> row_starts, Shared<Listing> listings) {
    const Search search = SEARCH;
    for (int number = blockIdx.x; number < n_nodes; number += gridDim.x) {
        int next_row = row_starts[number];
        const int room = row_starts[number + 1] - next_row;
        if (room == 0 || room == open_nodes[number].n_samples) continue;
        for (int round = first_round; round < end_round; ++round) {
            const NodeRows node(search, number, round);
            for (int row = threadIdx.x; row < node.n_rows; row += blockDim.x) {
                listings[node.sample(row, node.run_of(row))].row = next_row + row;
            }
            next_row += node.n_rows;
        }
    }
}
