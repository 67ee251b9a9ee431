// Each node's Newton step for each class, drawn towards its parent's.
// A block owns a class, and goes down a level at a time. A thread owns a node, and hands its step to its
// children through `parent_steps`, which starts as zeros.
#include "layout.cuh"

extern "C" __global__ void newton_steps(
    In<Node> nodes, In<int> level_starts, int n_levels, In<int64> sums, double ridge, double scale,
    Shared<double> parent_steps, Out<short> values
) {
    const int64 n_classes = gridDim.x;
    const int k = blockIdx.x;
    for (int level = 0; level < n_levels; ++level) {
        for (int node = level_starts[level] + threadIdx.x; node < level_starts[level + 1]; node += blockDim.x) {
            const double gradient = (double)sums[2 * n_classes * node + k];
            const double hessian = (double)sums[2 * n_classes * node + n_classes + k];
            const double free_step = (ridge * parent_steps[node * n_classes + k] - gradient) / (hessian + ridge);
            const double step = fmin(fmax(free_step, -LARGEST_STEP), LARGEST_STEP);
            values[node * n_classes + k] = (short)rint(step * scale);
            if (const int left = nodes[node].child) {
                parent_steps[left * n_classes + k] = step;
                parent_steps[(left + 1) * n_classes + k] = step;
            }
        }
        __syncthreads();
    }
}
