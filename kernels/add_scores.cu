// Adds a new tree's leaves to boosting's scores, and gives each sample's own probability, likeliest
// class and importance.
// A thread owns a sample.
#include "softmax.cuh"
#include "threads.cuh"

extern "C" __global__ void add_scores(
    Out<int> scores, In<unsigned char> labels, In<int> weights, int unit, In<int> leaves, In<short> values,
    int n_samples, int n_classes, In<int> table, Out<int> out
) {
    const int64 sample = thread_number();
    if (sample >= n_samples) return;
    const int64 first_value = (int64)leaves[sample] * n_classes;
    for (int k = 0; k < n_classes; ++k) scores[sample * n_classes + k] += values[first_value + k];
    const Softmax softmax = softmax_of(scores, sample, n_classes, table);
    const int64 own = probability(softmax, scores[sample * n_classes + labels[sample]], table);
    const int64 importance = max((1 << PROBABILITY_BITS) - own, 1ll) * weights[sample] / unit;
    out[sample] = (int)own;
    out[n_samples + sample] = softmax.winner;
    out[2ll * n_samples + sample] = (int)min(max(importance, 1ll), 0x7fffffffll);
}
