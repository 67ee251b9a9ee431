// Whether each sample goes right at its node's split, from a table that holds all of a batch of nodes' samples.
// A thread owns a row of the table, and rows are then positions in the level's order.
#include "levels.cuh"
#include "threads.cuh"

extern "C" __global__ void read_sides(
    In<Listing> listings, In<short> table, int first_row, int table_width, int n_rows, In<int> order, In<Node> splits,
    In<int> winners, Out<unsigned char> goes_right
) {
    if (thread_number() >= n_rows) return;
    const int sample = order[first_row + thread_number()];
    const int node = listings[sample].node;
    goes_right[sample] = table[thread_number() * table_width + winners[node]] > splits[node].threshold;
}
