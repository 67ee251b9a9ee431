// One layer of the MLP, on each zone's samples, or only on those that its context is made from.
// A block owns some samples of one zone, and a thread some of the outputs for all of those, so a weight
// is read once for them all.
#include "bodies.cuh"

constexpr int TILE_ROWS = 8;

extern "C" __global__ void apply_layer(
    In<float> inputs, In<int> counts, int room, int is_for_context, In<float> layer, int n_inputs, int n_outputs,
    int has_contexts, In<float> contexts, int is_rectified, Out<float> outputs
) {
    const int n_tiles = (room + TILE_ROWS - 1) / TILE_ROWS;
    const int zone = blockIdx.x / n_tiles;
    const int count = counts[zone];
    const int step = is_for_context ? context_step(count) : 1;
    const int top = blockIdx.x % n_tiles * TILE_ROWS * step;
    if (top >= count) return;
    int rows[TILE_ROWS];  // those past the end repeat the first
#pragma unroll
    for (int i = 0; i < TILE_ROWS; ++i) rows[i] = zone * room + (top + i * step < count ? top + i * step : top);

    for (int output = threadIdx.x; output < n_outputs; output += blockDim.x) {
        const float context = has_contexts ? contexts[zone * n_outputs + output] : 0;
        float sums[TILE_ROWS];
#pragma unroll
        for (int i = 0; i < TILE_ROWS; ++i) sums[i] = layer[n_inputs * n_outputs + output] + context;
        for (int k = 0; k < n_inputs; ++k) {
            const float weight = layer[k * n_outputs + output];
#pragma unroll
            for (int i = 0; i < TILE_ROWS; ++i) sums[i] += inputs[rows[i] * n_inputs + k] * weight;
        }
#pragma unroll
        for (int i = 0; i < TILE_ROWS; ++i) {
            outputs[rows[i] * n_outputs + output] = is_rectified ? fmaxf(sums[i], 0) : sums[i];
        }
    }
}
