// What each open node adds to the level below, as tiled running sums with a whole row of tiles for each kind of Count.
// A block owns a tile of nodes, and a thread a node at a time.
#include "children.cuh"

extern "C" __global__ void count_children(PARENT_PARAMETERS, Shared<unsigned> counts_within, Out<unsigned> counts_totals, int tile_bits) {
    const Parents parents = PARENTS;
    const int first = blockIdx.x << tile_bits;
    const int n_own = min(1 << tile_bits, n_nodes - first);
    auto count = [&](int kind, int i) -> unsigned& { return counts_within[((int64)kind * gridDim.x << tile_bits) + first + i]; };
    for (int i = threadIdx.x; i < n_own; i += blockDim.x) {
        const bool is_split = gains[first + i] > 0;
        int n_open = 0;
        int n_runs = 0;
        int n_samples = 0;
        for (int side = 0; is_split && side < 2; ++side) {
            const Child child = parents.child(open_nodes[first + i], side);
            if (!child.is_open) continue;
            n_open += 1;
            n_runs += child.n_runs;
            n_samples += child.n_samples;
        }
        count(SPLITS, i) = is_split;
        count(OPEN_NODES, i) = n_open;
        count(RUNS, i) = n_runs;
        count(SAMPLES, i) = n_samples;
    }
    for (int kind = 0; kind < N_COUNTS; ++kind) {
        const unsigned total = scan_block(n_own, [&](int i) { return count(kind, i); }, [&](int i, unsigned sum) { count(kind, i) = sum; });
        if (threadIdx.x == 0) counts_totals[kind * gridDim.x + blockIdx.x] = total;
    }
}
