// Each sample's code: the sum over the trees of its leaf's levels, times the tree's step.
// A block owns a sample. First a thread owns a tree, and leaves its leaf in shared memory; then an entry of the code.
#include "probe.cuh"

extern "C" __global__ void sum_codes(
    In<unsigned short> depth, In<unsigned short> zones, int width, int height, int span, In<int> places,
    In<int> counts, int room, In<Node> nodes, In<int> roots, int n_trees, In<signed char> levels, In<int> steps,
    int code_length, Out<float> codes
) {
    const int sample = blockIdx.x;
    const int zone = sample / room;
    if (sample % room >= counts[zone]) return;
    const Shared<int> leaves = shared_array<int>();
    const int place = places[sample];
    const int radius = probe_radius(span, depth[place]);

    const auto probe_zone = [&](int offset_x, int offset_y) {
        const int x = landing(place % width, offset_x, radius);
        const int y = landing(place / width, offset_y, radius);
        if ((unsigned)x >= (unsigned)width || (unsigned)y >= (unsigned)height) return FAR;
        const int reading = zones[y * width + x] == zone + 1 ? depth[y * width + x] : 0;
        return reading == 0 ? FAR : reading;
    };

    for (int tree = threadIdx.x; tree < n_trees; tree += blockDim.x) {
        Node node = nodes[roots[tree]];
        while (node.child != 0) {
            const Feature feature = node.feature;
            const int difference = probe_zone(feature.ux, feature.uy) - probe_zone(feature.vx, feature.vy);
            node = nodes[node.child + (min(max(difference, -MAX_RESPONSE - 1), MAX_RESPONSE) > node.threshold)];
        }
        leaves[tree] = node.threshold;
    }
    __syncthreads();
    for (int k = threadIdx.x; k < code_length; k += blockDim.x) {
        int sum = 0;
        for (int tree = 0; tree < n_trees; ++tree) sum += levels[(int64)leaves[tree] * code_length + k] * steps[tree];
        codes[sample * code_length + k] = sum;
    }
}
