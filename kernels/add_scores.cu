// Adds a new tree's leaves to boosting's scores, and reports how each sample now stands.
// A thread owns a sample.
#include "softmax.cuh"

extern "C" __global__ void add_scores(
    Out<int> scores, In<unsigned char> labels, In<int> leaves, In<short> values, int n_samples, int n_classes,
    In<int> table, Out<int> standing
) {
    const int64 sample = thread_number();
    if (sample >= n_samples) return;
    const int64 first_value = (int64)leaves[sample] * n_classes;
    for (int k = 0; k < n_classes; ++k) scores[sample * n_classes + k] += values[first_value + k];
    const Softmax softmax = softmax_of(scores, sample, n_classes, table);
    standing[sample] = (int)probability(softmax, scores[sample * n_classes + labels[sample]], table);
    standing[n_samples + sample] = softmax.winner;
}
