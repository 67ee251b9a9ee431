// Each frame's largest plane, up direction and floor. A block owns a frame, and is scene.cuh's team.
#include "scene.cuh"
#include "threads.cuh"

constexpr int BIN_BITS = 6;  // the floor is found this many bits at a time
constexpr int N_BINS = 1 << BIN_BITS;
constexpr int PROPOSALS_AT = 512;  // in shared memory, after the counts

// Zeros in shared memory for the block to add to, between barriers.
template <class T> __device__ inline Shared<T> new_totals(int count) {
    Shared<T> totals = shared_array<T>(0, count);
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) totals[i] = 0;
    __syncthreads();
    return totals;
}

// Counts are 32 bits wide, since shared memory adds 64 bits only by trying until no other thread is in the way.
struct SceneBlock {
    Cells cells;
    Optics optics;
    In<float> fields;

    __device__ int member() const { return threadIdx.x; }
    __device__ int size() const { return blockDim.x; }

    __device__ Sample at(int row, int column) const {
        const int64 cell = cells.cell_at(blockIdx.x, row, column);
        return {column, row, optics.point(column, row, cells.side, fields[cell * N_FIELDS + DEPTH]), tangent_plane(fields, cell)};
    }

    __device__ Sample sample(int k) const {
        const Place place = lattice_place(cells, k);
        return at(place.row, place.column);
    }

    template <int COUNT> __device__ void add_up(int64 (&own)[COUNT]) const {
        Shared<int64> totals = new_totals<int64>(COUNT);
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const int64 amount = sum_over_warp(own[i]);
            if (threadIdx.x % WARP == 0) add_atomically(totals[i], amount);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < COUNT; ++i) own[i] = totals[i];
    }

    __device__ int elect() const {
        static_assert(N_LATTICE % WARP == 0 && N_PROPOSALS * sizeof(int) <= PROPOSALS_AT);
        Shared<Plane> proposals = shared_array<Plane>(PROPOSALS_AT, N_PROPOSALS);
        for (int i = threadIdx.x; i < N_PROPOSALS; i += blockDim.x) proposals[i] = proposal(*this, i);
        Shared<int> counts = new_totals<int>(N_PROPOSALS);
        for (int k = threadIdx.x; k < N_LATTICE; k += blockDim.x) {
            const Sample own = sample(k);
            for (int i = 0; i < N_PROPOSALS; ++i) {
                const unsigned inliers = __ballot_sync(WHOLE_WARP, is_inlier(proposals[i], PROPOSAL_SHARE, own));
                if (threadIdx.x % WARP == 0 && inliers) atomicAdd(&counts[i], __popc(inliers));
            }
        }
        __syncthreads();
        return best_proposal(counts);
    }

    // By a radix select.
    __device__ int floor_height(Vector up) const {
        static_assert(HEIGHT_BITS % BIN_BITS == 0);
        int lowest = -HEIGHT_LIMIT;
        int rank = 0;
        for (int shift = HEIGHT_BITS - BIN_BITS; shift >= 0; shift -= BIN_BITS) {
            Shared<int> counts = new_totals<int>(N_BINS);
            for (int cell = threadIdx.x; cell < cells.n_rows * cells.n_columns; cell += blockDim.x) {
                const Vector point = at(cell / cells.n_columns, cell % cells.n_columns).point;
                const int bin = (whole_height(up, point) - lowest) >> shift;
                if (point.z > 0 && (unsigned)bin < (unsigned)N_BINS) atomicAdd(&counts[bin], 1);
            }
            __syncthreads();
            if (shift == HEIGHT_BITS - BIN_BITS) {
                for (int bin = 0; bin < N_BINS; ++bin) rank += counts[bin];
                if (rank == 0) return 0;
                rank /= FLOOR_SHARE;
            }
            for (int bin = 0; rank >= counts[bin]; ++bin) {
                rank -= counts[bin];
                lowest += 1 << shift;
            }
        }
        return lowest;
    }
};

extern "C" __global__ void __launch_bounds__(256, 4) find_scene(SHAPE_PARAMETERS, In<float> fields, Out<Scene> scenes) {
    const Scene scene = scene_of(SceneBlock{CELLS_OF_FRAMES, OPTICS, fields});
    if (threadIdx.x == 0) scenes[blockIdx.x] = scene;
}
