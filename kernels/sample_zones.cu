// Pixels that are evenly spaced on each zone's surface, in the frame's order.
// A block owns a zone, and a thread a run of the grid's cells. Shared memory holds 12 bytes for each thread.
#include "bodies.cuh"

extern "C" __global__ void sample_zones(
    In<unsigned short> depth, In<unsigned short> zones, int width, int height, int stride, float cell_m2,
    float least_sample_m2, int most, int room, Out<int> places, Out<float> areas_m2, Out<int> counts
) {
    const int n_threads = blockDim.x;
    const int thread = threadIdx.x;
    const int zone = blockIdx.x;
    const Shared<int64> run_squares = shared_array<int64>();
    const Shared<int> run_counts = shared_array<int>(8 * n_threads);
    const int n_columns = (width + stride - 1) / stride;
    const int n_cells = n_columns * ((height + stride - 1) / stride);
    const int length = (n_cells + n_threads - 1) / n_threads;
    const int start = thread * length;
    const int stop = min(start + length, n_cells);

    const auto place_of = [&](int cell) { return (cell / n_columns * width + cell % n_columns) * stride; };
    const auto squared_depth = [&](int cell) {
        const unsigned depth_mm = zones[place_of(cell)] == zone + 1 ? depth[place_of(cell)] : 0;
        return depth_mm * depth_mm;
    };

    int64 squares = 0;
    for (int cell = start; cell < stop; ++cell) squares += squared_depth(cell);
    run_squares[thread] = squares;
    __syncthreads();
    squares = 0;
    for (int other = 0; other < n_threads; ++other) squares += run_squares[other];
    const float sample_m2 = fmaxf((float)squares * cell_m2 / most, least_sample_m2);

    const auto is_taken = [&](int cell) {
        const unsigned dither = (cell % n_columns * DITHER_ACROSS + cell / n_columns * DITHER_DOWN) >> 8;
        return (float)squared_depth(cell) * cell_m2 > (float)dither / (1 << 24) * sample_m2;
    };

    int count = 0;
    for (int cell = start; cell < stop && squares != 0; ++cell) count += is_taken(cell);
    run_counts[thread] = count;
    __syncthreads();
    int next = 0;
    for (int other = 0; other < thread; ++other) next += run_counts[other];
    if (thread == n_threads - 1) counts[zone] = min(next + count, room);
    for (int cell = start; cell < stop && count != 0 && next < room; ++cell) {
        if (!is_taken(cell)) continue;
        places[zone * room + next] = place_of(cell);
        areas_m2[zone * room + next] = fmaxf((float)squared_depth(cell) * cell_m2, sample_m2);
        next += 1;
    }
}
