// One convolution of the U-Net, on each zone that has samples.
// A block owns a warp's width of channels in a few cells of one row. Each of its warps adds up one of the nine
// taps, as the maps are too small to fill a card otherwise. Shared memory holds a float for each thread and cell.
#include "threads.cuh"
#include "unet.cuh"

constexpr int N_TAPS = 9;
constexpr int TILE_CELLS = 4;

extern "C" __global__ void convolve(
    In<int> counts, In<float> source, int n_inputs, In<float> layer, int stride, In<float> added, int added_side,
    int side, int n_outputs, Out<float> target
) {
    const int n_strips = n_outputs / WARP;
    const int first_cell = blockIdx.x / n_strips * TILE_CELLS;  // counted on through the zones
    const int zone = first_cell / (side * side);
    if (counts[zone] == 0) return;
    const int y = first_cell / side % side;
    const int x = first_cell % side;
    const int lane = threadIdx.x % WARP;
    const int tap = threadIdx.x / WARP;
    const int channel = blockIdx.x % n_strips * WARP + lane;

    const int source_side = side * stride;
    const int row = y * stride + tap / 3 - 1;
    const int column = x * stride + tap % 3 - 1;
    const auto is_inside = [&](int cell) { return (unsigned)(column + cell * stride) < (unsigned)source_side; };
    const int first_input = ((zone * source_side + row) * source_side + column) * n_inputs;
    float sums[TILE_CELLS] = {};
    if ((unsigned)row < (unsigned)source_side) {
#pragma unroll 8
        for (int k = 0; k < n_inputs; ++k) {
            const float weight = layer[(tap * n_inputs + k) * n_outputs + channel];
#pragma unroll
            for (int cell = 0; cell < TILE_CELLS; ++cell) {
                if (is_inside(cell)) sums[cell] += source[first_input + cell * stride * n_inputs + k] * weight;
            }
        }
    }
    const Shared<float> taps = shared_array<float>();
#pragma unroll
    for (int cell = 0; cell < TILE_CELLS; ++cell) taps[(cell * N_TAPS + tap) * WARP + lane] = sums[cell];
    __syncthreads();

    const int cell = tap;
    if (cell >= TILE_CELLS) return;
    float sum = layer[N_TAPS * n_inputs * n_outputs + channel];
    for (int each = 0; each < N_TAPS; ++each) sum += taps[(cell * N_TAPS + each) * WARP + lane];
    if (added_side != 0) {
        const int below = (zone * added_side + y * added_side / side) * added_side + (x + cell) * added_side / side;
        sum += added[below * n_outputs + channel];
    }
    target[(first_cell + cell) * n_outputs + channel] = fmaxf(sum, 0);
}
