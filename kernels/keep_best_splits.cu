// Sets all but the highest gains of a level to zero, for a tree with a limit on its leaves.
// One block does it all. No gain is negative, so their bits are ordered as they are.
#include "select.cuh"

extern "C" __global__ void keep_best_splits(Shared<int> gain_bits, int n_nodes, int keep) {
    select_highest(gain_bits, n_nodes, keep, shared_array<int>(), [&](int node, int place) {
        if (place < 0) gain_bits[node] = 0;
    });
}
