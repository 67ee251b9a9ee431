// Each zone's context: a layer on the mean of some of its samples' activations.
// A block owns a zone, whose mean it holds in shared memory, and a thread some of the entries.
#include "bodies.cuh"

extern "C" __global__ void find_contexts(
    In<float> activations, In<int> counts, int room, In<float> layer, int n_inputs, int n_outputs, Out<float> contexts
) {
    const int zone = blockIdx.x;
    const int count = counts[zone];
    if (count == 0) return;
    const int step = context_step(count);
    const Shared<float> means = shared_array<float>();
    for (int k = threadIdx.x; k < n_inputs; k += blockDim.x) {
        float total = 0;
        for (int i = 0; i < count; i += step) total += activations[(zone * room + i) * n_inputs + k];
        means[k] = total / ((count + step - 1) / step);
    }
    __syncthreads();
    for (int output = threadIdx.x; output < n_outputs; output += blockDim.x) {
        float sum = layer[n_inputs * n_outputs + output];
        for (int k = 0; k < n_inputs; ++k) sum += means[k] * layer[k * n_outputs + output];
        contexts[zone * n_outputs + output] = sum;
    }
}
