// Every tree on every pixel of a stack of frames, and the winning class, in one launch.
// A block owns a patch 8 pixels wide, and so a warp owns 8 × 4: neighbours mostly take the same path,
// and share its nodes. A thread owns a pixel, and sums its votes in its own column of shared memory.
#include "probe.cuh"

constexpr int PATCH_WIDTH = 8;

struct alignas(16) EightValues { short value[8]; };  // one load

extern "C" __global__ void label_frames(
    In<unsigned short> depth, int width, int height, int span, int stride, int has_wanted,
    In<unsigned char> wanted, In<Node> nodes, In<int> roots, int n_trees, In<EightValues> values,
    int eights_per_node, In<unsigned char> codes, int n_outputs, int with_votes, Out<unsigned char> labels,
    Out<int> all_votes
) {
    const int n_columns = (width + stride - 1) / stride, n_rows = (height + stride - 1) / stride;
    const unsigned patch_height = blockDim.x / PATCH_WIDTH;
    const unsigned across = (n_columns + PATCH_WIDTH - 1) / PATCH_WIDTH;
    const unsigned down = (n_rows + patch_height - 1) / patch_height;
    const int column = blockIdx.x % across * PATCH_WIDTH + threadIdx.x % PATCH_WIDTH;
    const int row = blockIdx.x / across % down * patch_height + threadIdx.x / PATCH_WIDTH;
    if (column >= n_columns || row >= n_rows) return;
    const int64 frame = blockIdx.x / across / down;
    const int x = column * stride, y = row * stride;
    const View view = {depth, frame * width * height, width, height, width};
    const int64 at = (frame * n_rows + row) * n_columns + column;

    Out<int> shared = shared_array<int>();  // (n_outputs, blockDim)
    auto votes = [&](int output) -> int& { return shared[output * blockDim.x + threadIdx.x]; };
    for (int output = 0; output < n_outputs; ++output) votes(output) = 0;

    const unsigned reading = depth[view.offset + (y * width + x)];
    const bool is_chosen = reading != 0 && reading != FAR && (!has_wanted || wanted[at]);
    if (is_chosen) {
        const short radius = min((int)((span + reading / 2) / reading), MAX_RADIUS_PX);
        const Pixel pixel = {0, (short)x, (short)y, radius, (unsigned short)reading};
        for (int tree = 0; tree < n_trees; ++tree) {
            const int64 first = (int64)find_leaf(view, pixel, nodes, roots[tree]) * eights_per_node;
            for (int output = 0; output < n_outputs; output += 8) {
                const EightValues eight = values[first + output / 8];
#pragma unroll
                for (int i = 0; i < 8; ++i) {
                    if (output + i < n_outputs) votes(output + i) += eight.value[i];
                }
            }
        }
    }

    if (with_votes) {
        for (int output = 0; output < n_outputs; ++output) all_votes[at * n_outputs + output] = votes(output);
        return;
    }
    int winner = 0;
    for (int output = 1; output < n_outputs; ++output) {
        if (votes(output) > votes(winner)) winner = output;
    }
    labels[at] = is_chosen ? codes[winner] : NO_LABEL;
}
