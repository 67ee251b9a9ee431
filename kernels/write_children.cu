// Writes a level's splits into the tree, and makes the level below: its values, open nodes and runs.
// A thread owns one side of one node. `counts` are what count_children wrote.
// `destinations` gets where each side of each run goes in the new order, or -1 if it ends in a leaf.
#include "children.cuh"
#include "draws.cuh"
#include "threads.cuh"

extern "C" __global__ void write_children(
    PARENT_PARAMETERS, In<unsigned> counts_within, In<unsigned> counts_totals, int counts_tiles, int counts_tile_bits,
    In<Node> splits, Out<Node> nodes, int first_child, In<short> values,
    int n_outputs, double prior, double ridge, double value_scale, Out<Node> children, Out<short> new_values,
    Out<OpenNode> new_nodes, Out<Run> new_runs, Out<int64> new_totals, Out<int> destinations
) {
    const int64 parent = thread_number() / 2;
    const int side = thread_number() % 2;
    const Parents parents = PARENTS;
    const TiledSums counts = tiled_sums(counts_within, counts_totals, counts_tiles, counts_tile_bits, 1);
    if (parent >= n_nodes) return;
    const OpenNode node = open_nodes[parent];
    const int end_run = node.first_run + node.n_runs;
    for (int run = node.first_run; run < end_run; ++run) destinations[2ll * run + side] = -1;
    if (!(gains[parent] > 0)) return;

    auto before = [&](Count kind) {
        const int64 first = (int64)kind * (counts_tiles / N_COUNTS) << counts.tile_bits;
        return (int)(counts.before(first + parent) - counts.before(first));
    };
    const int number = 2 * before(SPLITS) + side;
    children[number] = {};
    if (side == 0) nodes[node.number] = {splits[parent].feature, splits[parent].threshold, first_child + number};

    const Child child = parents.child(node, side);
    if (n_outputs > 0 && n_channels > 1) {
        const double hessian = (double)parents.total(node.first_run, side, HESSIAN) + ridge;
        const double step = rint((double)-parents.total(node.first_run, side, GRADIENT) / hessian * value_scale);
        new_values[number] = (short)fmin(fmax(step, (double)-VALUE_MAX), (double)VALUE_MAX);
    } else if (n_outputs > 0) {
        const double scale = 1 / ((double)child.weight + prior);
        for (int k = 0, run = node.first_run; k < n_outputs; ++k) {
            double mass = values[(int64)node.number * n_outputs + k] * prior;
            if (run < end_run && runs[run].stratum == k) mass += (double)parents.total(run++, side, WEIGHT) * VALUE_MAX;
            new_values[(int64)number * n_outputs + k] = (short)fmax(rint(mass * scale), 1.0);
        }
    }
    if (!child.is_open) return;

    int new_node = before(OPEN_NODES);
    int new_run = before(RUNS);
    int position = before(SAMPLES);
    if (const Child left = side ? parents.child(node, 0) : Child{}; left.is_open) {
        new_node += 1;
        new_run += left.n_runs;
        position += left.n_samples;
    }
    new_nodes[new_node] = {derive(node.key, side ? RIGHT : LEFT), number, new_run, child.n_runs, child.n_samples};
    for (int run = node.first_run; run < end_run; ++run) {
        const int count = parents.count(run, side);
        if (count == 0) continue;
        new_runs[new_run] = {new_node, runs[run].stratum, position, count};
        for (int channel = 0; channel < n_channels; ++channel) {
            new_totals[(int64)new_run * n_channels + channel] = parents.total(run, side, channel);
        }
        destinations[2ll * run + side] = position;
        new_run += 1;
        position += count;
    }
}
