// The sums of softmax gradients and hessians in each leaf, from which boosting takes its Newton steps.
// A thread owns a sample. Samples meet as integer adds; most classes have probability zero and add nothing.
// Blocks take turns among several copies of the sums, which the caller adds up.
#include "softmax.cuh"
#include "threads.cuh"

extern "C" __global__ void sum_gradients(
    In<int> scores, In<unsigned char> labels, In<int> weights, In<int> leaves, int n_samples, int n_classes,
    In<int> table, int n_copies, int n_nodes, Out<int64> sums
) {
    const int64 sample = thread_number();
    if (sample >= n_samples) return;
    const Softmax softmax = softmax_of(scores, sample, n_classes, table);
    const int64 first = ((int64)(blockIdx.x % n_copies) * n_nodes + leaves[sample]) * 2 * n_classes;
    const int64 one = 1 << PROBABILITY_BITS;
    const int64 weight = weights[sample];
    for (int k = 0; k < n_classes; ++k) {
        const int64 p = probability(softmax, scores[sample * n_classes + k], table);
        const int64 gradient = p - (k == labels[sample] ? one : 0);
        const int64 hessian = p * (one - p) >> PROBABILITY_BITS;
        if (gradient != 0) add_atomically(sums[first + k], gradient * weight);
        if (hessian != 0) add_atomically(sums[first + n_classes + k], hessian * weight);
    }
}
