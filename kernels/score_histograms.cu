// Each candidate's best threshold and its gain.
// A thread owns one candidate of one node, so a warp reads neighbouring counts. Floating-point sums
// follow run order, as on every backend.
#include "arithmetic.cuh"

enum Gain { ENTROPY, GINI, NEWTON };

struct Sides { int64 left, right; };

// The histograms of one candidate in one node.
struct Column {
    In<int64> histograms;
    In<Run> runs;
    int first_run, end_run, n_channels, n_bins, width, candidate;

    __device__ Sides seen(int run, int channel, int bin) const {
        const int64 first = ((int64)run * n_channels + channel) * n_bins * width + candidate;
        const int64 left = histograms[first + bin * width];
        return {left, histograms[first + (n_bins - 1) * width] - left};
    }

    // A row of a subsample stands for `stride` samples.
    __device__ Sides scaled(int run, int channel, int bin) const {
        const Sides sides = seen(run, channel, bin);
        return {sides.left * runs[run].stride, sides.right * runs[run].stride};
    }

    __device__ Sides of_node(int channel, int bin, bool is_scaled) const {
        Sides total = {0, 0};
        for (int run = first_run; run < end_run; ++run) {
            const Sides sides = is_scaled ? scaled(run, channel, bin) : seen(run, channel, bin);
            total.left += sides.left;
            total.right += sides.right;
        }
        return total;
    }
};

__device__ inline double squared(int64 count) { return (double)count * (double)count; }

__device__ inline double purity(const Column& column, int bin, int gain, double ridge, In<double> table) {
    double sum = 0.0, other = 0.0;
    if (gain == NEWTON) {
        for (int channel = 2; channel < column.n_channels; ++channel) {
            const Sides gradient = column.of_node(channel, bin, true);
            sum += squared(gradient.left);
            other += squared(gradient.right);
        }
        const Sides hessian = column.of_node(1, bin, true);
        return sum / ((double)hessian.left + ridge) + other / ((double)hessian.right + ridge);
    }
    Sides node = {0, 0};
    for (int run = column.first_run; run < column.end_run; ++run) {
        const Sides sides = column.scaled(run, 0, bin);
        node.left += sides.left;
        node.right += sides.right;
        if (gain == ENTROPY) {
            sum += xlogx(sides.left, table) + xlogx(sides.right, table);
        } else {
            sum += squared(sides.left);
            other += squared(sides.right);
        }
    }
    if (gain == ENTROPY) return sum - (xlogx(node.left, table) + xlogx(node.right, table));
    return sum / (double)max(node.left, 1ll) + other / (double)max(node.right, 1ll);
}

extern "C" __global__ void score_histograms(
    In<int64> histograms, In<Run> runs, In<int> node_runs, int n_nodes, int n_channels, int n_bins, int width,
    In<short> thresholds, int gain, int64 min_weight, double ridge, In<double> table,
    Out<double> gains, Out<short> chosen
) {
    const int64 node = thread_number() / width;
    const int candidate = thread_number() % width;
    if (node >= n_nodes) return;
    const Column column = {
        histograms, runs, node_runs[node], node_runs[node + 1], n_channels, n_bins, width, candidate};

    const double unsplit = purity(column, n_bins - 1, gain, ridge, table);
    double best = minus_infinity();
    int best_bin = 0;
    for (int bin = 0; bin < n_bins - 1; ++bin) {
        const Sides weight = column.of_node(0, bin, false);
        if (weight.left < min_weight || weight.right < min_weight) continue;
        const double here = purity(column, bin, gain, ridge, table) - unsplit;
        if (here > best) {
            best = here;
            best_bin = bin;
        }
    }
    gains[thread_number()] = best;
    chosen[thread_number()] = thresholds[(node * n_bins + best_bin) * width + candidate];
}
