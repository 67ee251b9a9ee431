// Each frame's largest plane, up direction and floor. A block owns a frame, and its threads share the cells.
// They add up whole numbers, so order does not matter, and every thread then works out the same small result.
#include "shape.cuh"

constexpr int N_LATTICE = LATTICE_ROWS * LATTICE_COLUMNS;
constexpr int N_PROPOSALS = (N_LATTICE + PROPOSAL_STEP - 1) / PROPOSAL_STEP;
constexpr int N_BINS = 64;  // the floor is found six bits at a time

// Zeros in shared memory for the block to add to, between barriers.
__device__ inline Shared<int64> new_totals(int count) {
    Shared<int64> totals = shared_array<int64>(0, count);
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) totals[i] = 0;
    __syncthreads();
    return totals;
}

// Every lane must call this.
__device__ inline void add_from_warp(int64& total, int64 amount) {
    amount = sum_over_warp(amount);
    if (threadIdx.x % WARP == 0) add_atomically(total, amount);
}

struct Sample { int column, row; Vector point; Plane tangent; };

struct Scene {
    Cells cells;
    Optics optics;
    In<float> fields;

    __device__ Sample at(int column, int row) const {
        const int64 cell = cells.cell_at(blockIdx.x, row, column);
        return {column, row, optics.point(column, row, cells.side, fields[cell * N_FIELDS + DEPTH]), tangent_plane(fields, cell)};
    }

    __device__ Sample lattice(int k) const {
        const int column = (2 * (k % LATTICE_COLUMNS) + 1) * cells.n_columns() / (2 * LATTICE_COLUMNS);
        return at(column, (2 * (k / LATTICE_COLUMNS) + 1) * cells.n_rows() / (2 * LATTICE_ROWS));
    }
};

__device__ inline bool is_inlier(const Plane& plane, float share, const Sample& sample) {
    return sample.point.z > 0 && fabsf(dot(plane.normal, sample.point) + plane.offset) <= share * sample.point.z &&
           dot(plane.normal, sample.tangent.normal) >= SAME_NORMAL;
}

// The proposal with the most inliers, or -1 if it has too few.
__device__ inline int elect(const Scene& scene) {
    Shared<int64> counts = new_totals(N_PROPOSALS);
    for (int k = threadIdx.x; k < N_LATTICE; k += blockDim.x) {
        const Sample sample = scene.lattice(k);
        for (int i = 0; i < N_PROPOSALS; ++i) {
            const Sample proposer = scene.lattice(i * PROPOSAL_STEP);
            if (proposer.point.z == 0) continue;
            const unsigned inliers = __ballot_sync(WHOLE_WARP, is_inlier(proposer.tangent, PROPOSAL_SHARE, sample));
            if (threadIdx.x % WARP == 0 && inliers) add_atomically(counts[i], __popc(inliers));
        }
    }
    __syncthreads();
    int best = 0;
    for (int i = 1; i < N_PROPOSALS; ++i) best = counts[i] > counts[best] ? i : best;
    return counts[best] < FEWEST_INLIERS ? -1 : best * PROPOSAL_STEP;
}

__device__ inline Plane largest_plane(const Scene& scene) {
    const int best = elect(scene);
    if (best < 0) return {};
    const float depth = scene.lattice(best).point.z;
    Plane plane = scene.lattice(best).tangent;
    for (int refit = N_REFITS; refit > 0; --refit) {
        Shared<int64> totals = new_totals(9);
        for (int k = threadIdx.x; k < N_LATTICE; k += blockDim.x) {
            const Sample sample = scene.lattice(k);
            const int64 n = is_inlier(plane, REFIT_SHARE * (float)refit, sample);
            const int64 i = n * sample.column;
            const int64 j = n * sample.row;
            const int64 r = n ? (int64)rintf(min(depth / sample.point.z, 256.0f) * INVERSE_SCALE) : 0;
            const int64 terms[] = {n, i, j, i * i, i * j, j * j, r, i * r, j * r};
#pragma unroll
            for (int term = 0; term < 9; ++term) add_from_warp(totals[term], terms[term]);
        }
        __syncthreads();
        if (2 * totals[0] < FEWEST_INLIERS) break;
        auto total = [&](int term) { return (double)totals[term]; };
        const FitSums<double> sums = {
            total(0), total(1), total(2), total(3), total(4), total(5), total(6), total(7), total(8)};
        const double cell_angle = (float)scene.cells.side * scene.optics.pixel_angle;
        plane = fit_plane<double>(sums, 0, cell_angle, scene.optics.point(0, 0, scene.cells.side, 1.0f), depth * INVERSE_SCALE);
    }
    return plane;
}

__device__ inline Vector up_direction(const Scene& scene, const Plane& largest) {
    Vector up = -largest.normal.y >= LEVEL_ENOUGH ? largest.normal : Vector{0, -1, 0};
    for (int step = 0; step < (largest.offset != 0 ? UP_STEPS : 0); ++step) {
        Shared<int64> totals = new_totals(4);
        int count = 0, pull_x = 0, pull_y = 0, pull_z = 0;
        for (int k = threadIdx.x; k < N_LATTICE; k += blockDim.x) {
            const Sample sample = scene.lattice(k);
            if (sample.point.z == 0) continue;
            const Vector normal = sample.tangent.normal;
            const float cosine = dot(up, normal);
            const int sign = (fabsf(cosine) >= PARALLEL) - (fabsf(cosine) <= PERPENDICULAR);
            count += sign != 0;
            pull_x += sign * (int)rintf(normal.x * cosine * UP_SCALE);
            pull_y += sign * (int)rintf(normal.y * cosine * UP_SCALE);
            pull_z += sign * (int)rintf(normal.z * cosine * UP_SCALE);
        }
        add_from_warp(totals[0], count);
        add_from_warp(totals[1], pull_x);
        add_from_warp(totals[2], pull_y);
        add_from_warp(totals[3], pull_z);
        __syncthreads();
        const float scale = (float)max((int)totals[0], 1) * UP_SCALE;
        up = {up.x + (float)totals[1] / scale, up.y + (float)totals[2] / scale, up.z + (float)totals[3] / scale};
        const float length = sqrtf(dot(up, up));
        up = {up.x / length, up.y / length, up.z / length};
    }
    return up;
}

// The height that one cell in FLOOR_SHARE lies below, by a radix select.
__device__ inline int floor_height(const Scene& scene, Vector up) {
    constexpr int LIMIT = 1 << (HEIGHT_BITS - 1);
    const int n_columns = scene.cells.n_columns();
    int lowest = -LIMIT;
    int rank = 0;
    for (int shift = HEIGHT_BITS - 6; shift >= 0; shift -= 6) {
        Shared<int64> counts = new_totals(N_BINS);
        for (int cell = threadIdx.x; cell < scene.cells.n_rows() * n_columns; cell += blockDim.x) {
            const Vector point = scene.at(cell % n_columns, cell / n_columns).point;
            const int bin = ((int)min(max(rintf(dot(up, point)), (float)-LIMIT), LIMIT - 1.0f) - lowest) >> shift;
            if (point.z > 0 && (unsigned)bin < (unsigned)N_BINS) add_atomically(counts[bin], 1);
        }
        __syncthreads();
        if (shift == HEIGHT_BITS - 6) {
            for (int bin = 0; bin < N_BINS; ++bin) rank += (int)counts[bin];
            if (rank == 0) return 0;
            rank /= FLOOR_SHARE;
        }
        for (int bin = 0; rank >= counts[bin]; ++bin) {
            rank -= (int)counts[bin];
            lowest += 1 << shift;
        }
    }
    return lowest;
}

extern "C" __global__ void __launch_bounds__(256, 4) find_scene(SHAPE_PARAMETERS, In<float> fields, Out<float> scenes) {
    static_assert(N_LATTICE % WARP == 0 && HEIGHT_BITS % 6 == 0, "warps take whole stretches, and bins whole bits");
    const Scene scene = {CELLS_OF_FRAMES, OPTICS, fields};
    const Plane largest = largest_plane(scene);
    const Vector up = up_direction(scene, largest);
    const int floor = floor_height(scene, up);
    if (threadIdx.x != 0) return;
    const float found[] = {largest.normal.x, largest.normal.y, largest.normal.z, largest.offset, up.x, up.y, up.z, (float)-floor};
#pragma unroll
    for (int i = 0; i < N_SCENE_FIELDS; ++i) scenes[(int64)blockIdx.x * N_SCENE_FIELDS + i] = found[i];
}
