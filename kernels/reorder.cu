// Moves each sample to its place in the order of the level below, unless it has reached a leaf.
// A thread owns a position in the old order. Samples that go the same way keep their order.
#include "children.cuh"
#include "threads.cuh"

extern "C" __global__ void reorder(
    In<Run> runs, int n_runs, In<int> order, int n_samples, SIDES_PARAMETERS,
    In<int> destinations, Out<int> new_order
) {
    const Sides sides = SIDES;
    if (thread_number() >= n_samples) return;
    const int position = (int)thread_number();
    const int run = run_at(runs, n_runs, position);
    const bool is_right = sides.is_right(position);
    const int destination = destinations[2ll * run + is_right];
    if (destination < 0) return;
    const int start = runs[run].position;
    const int n_right = sides.rights_before(position) - sides.rights_before(start);
    new_order[destination + (is_right ? n_right : position - start - n_right)] = order[position];
}
