// Each sample's node, and its row in the table of responses if all of that node's samples have one.
// A thread owns a position in the level's order. Node i has the rows from `row_starts[i]` on.
#include "levels.cuh"
#include "threads.cuh"

extern "C" __global__ void list_samples(
    In<Run> runs, int n_runs, In<int> order, int n_samples, In<OpenNode> open_nodes, In<int> row_starts, Out<Listing> listings
) {
    if (thread_number() >= n_samples) return;
    const int position = (int)thread_number();
    const int number = runs[run_at(runs, n_runs, position)].node;
    const OpenNode node = open_nodes[number];
    const bool has_all = row_starts[number + 1] - row_starts[number] == node.n_samples;
    listings[order[position]] = {number, has_all ? row_starts[number] + (position - runs[node.first_run].position) : -1};
}
