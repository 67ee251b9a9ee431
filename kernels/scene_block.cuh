// What the kernels that find a frame's scene share. They run in this order: count_inliers, find_planes,
// count_heights and find_floor. The first and third have most of the work, and give a frame many blocks.
#pragma once
#include "scene.cuh"
#include "threads.cuh"

constexpr int PROPOSALS_IN_BLOCK = 9;  // of count_inliers
constexpr int BIN_BITS = HEIGHT_BITS / 2;  // the floor's height is found in two halves, by a radix select
constexpr int HEIGHT_BINS = 1 << BIN_BITS;
constexpr int NO_HEIGHT = -1;  // of an empty cell; the others count from -HEIGHT_LIMIT

// The cells of one frame.
struct Surfaces {
    Cells cells;
    Optics optics;
    In<float> fields;
    int64 frame;

    __device__ Vector point(int row, int column) const {
        return optics.point(column, row, cells.side, fields[cells.cell_at(frame, row, column) * N_FIELDS + DEPTH]);
    }

    __device__ Sample sample(int k) const {
        const Place place = lattice_place(cells, k);
        const Plane tangent = tangent_plane(fields, cells.cell_at(frame, place.row, place.column));
        return {place.column, place.row, point(place.row, place.column), tangent};
    }
};

// Zeros at the start of shared memory, for the block to add to. It ends with a barrier.
__device__ inline Shared<int> new_counts(int count) {
    Shared<int> counts = shared_array<int>(0, count);
    for (int i = threadIdx.x; i < count; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    return counts;
}
