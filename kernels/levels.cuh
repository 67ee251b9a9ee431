// The records and constants of gpuforest/backends/levels.py and samples.py.
#pragma once
#include "layout.cuh"

constexpr int SUM_BITS = 30;
constexpr int WEIGHT = 0;
constexpr int HESSIAN = 1;
constexpr int GRADIENT = 2;
constexpr int GRADIENT_SIZE = 3;

enum Gain { ENTROPY, GINI, NEWTON };

struct OpenNode { uint64 key; int number, first_run, n_runs, n_samples; };
struct alignas(16) Run { int node, stratum, position, count; };

// Where frames pass through in chunks: a sample's open node, and its row in the table of responses. Either may be -1.
struct alignas(8) Listing { int node, row; };

// The run that holds a position in the level's order.
__device__ inline int run_at(In<Run> runs, int n_runs, int position) {
    int run = 0;
    for (int left = n_runs; left > 1; left -= left / 2) {
        if (runs[run + left / 2].position <= position) run += left / 2;
    }
    return run;
}
