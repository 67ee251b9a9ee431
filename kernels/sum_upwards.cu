// Gives each inner node of a tree the sums of the leaves below it.
// A block owns one column of the sums, and goes up a level at a time. A thread owns a node.
#include "layout.cuh"

extern "C" __global__ void sum_upwards(In<Node> nodes, In<int> level_starts, int n_levels, Shared<int64> sums) {
    auto sum = [&](int node) -> int64& { return sums[(int64)node * gridDim.x + blockIdx.x]; };
    for (int level = n_levels - 2; level >= 0; --level) {
        for (int node = level_starts[level] + threadIdx.x; node < level_starts[level + 1]; node += blockDim.x) {
            if (const int left = nodes[node].child) sum(node) = sum(left) + sum(left + 1);
        }
        __syncthreads();
    }
}
