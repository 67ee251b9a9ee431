// The softmax of one sample's scores, in integers: a table stands for exp, and there is one division.
#pragma once
#include "layout.cuh"

struct Softmax { int winner, best; int64 reciprocal; };

// `Scores` is a read-only or a writable array.
template <class Scores>
__device__ inline Softmax softmax_of(Scores scores, int64 sample, int n_classes, In<int> table) {
    const int64 first = sample * n_classes;
    int winner = 0;
    int best = scores[first];
    for (int k = 1; k < n_classes; ++k) {
        if (scores[first + k] > best) {
            winner = k;
            best = scores[first + k];
        }
    }
    int total = 0;
    for (int k = 0; k < n_classes; ++k) total += table[min(best - scores[first + k], LARGEST_GAP)];
    return {winner, best, (1ll << (PROBABILITY_BITS + RECIPROCAL_BITS)) / total};
}

__device__ inline int64 probability(Softmax softmax, int score, In<int> table) {
    return table[min(softmax.best - score, LARGEST_GAP)] * softmax.reciprocal >> RECIPROCAL_BITS;
}
