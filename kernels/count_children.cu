// What each open node adds to the level below, as one row for each kind of Count.
// A thread owns a node.
#include "children.cuh"
#include "threads.cuh"

extern "C" __global__ void count_children(PARENT_PARAMETERS, Out<int64> counts) {
    const int64 node = thread_number();
    if (node >= n_nodes) return;
    const bool is_split = gains[node] > 0;
    int n_open = 0;
    int n_runs = 0;
    int n_samples = 0;
    for (int side = 0; is_split && side < 2; ++side) {
        const Child child = PARENTS.child(open_nodes[node], side);
        if (!child.is_open) continue;
        n_open += 1;
        n_runs += child.n_runs;
        n_samples += child.n_samples;
    }
    counts[(int64)SPLITS * n_nodes + node] = is_split;
    counts[(int64)OPEN_NODES * n_nodes + node] = n_open;
    counts[(int64)RUNS * n_nodes + node] = n_runs;
    counts[(int64)SAMPLES * n_nodes + node] = n_samples;
}
