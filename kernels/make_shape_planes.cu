// The depth and the shape planes of a chunk's frames, which may differ in size and camera. A block owns a frame,
// and is scene.cuh's team. It works only within the frame's box, since every cell outside that is empty.
// A frame's scene is kept, so it is found only on the first visit.
#include "scene_block.cuh"
#include "stored_frames.cuh"

constexpr int INVERSE = N_FIELDS;  // a further field
constexpr int PROPOSALS_AT = 512;  // in shared memory, after their counts

struct BoxTeam {
    Cells cells;  // of the whole frame
    Optics optics;
    int first_row, first_column, n_rows, n_columns;  // of the box's cells
    Shared<float> fields;  // one after another, so that neighbouring threads read neighbouring cells

    __device__ int n_cells() const { return n_rows * n_columns; }
    __device__ Place place(int cell) const { return {0, first_row + cell / n_columns, first_column + cell % n_columns}; }
    __device__ float& field(int which, int cell) const { return fields[(int64)which * n_cells() + cell]; }

    // A cell of the whole frame among those of the box, or -1.
    __device__ int cell_at(int row, int column) const {
        const bool is_inside = (unsigned)(row - first_row) < (unsigned)n_rows && (unsigned)(column - first_column) < (unsigned)n_columns;
        return is_inside ? (row - first_row) * n_columns + column - first_column : -1;
    }

    __device__ Plane tangent(int cell) const {
        return {{field(NORMAL_X, cell), field(NORMAL_Y, cell), field(NORMAL_Z, cell)}, field(OFFSET, cell)};
    }

    __device__ int member() const { return threadIdx.x; }
    __device__ int size() const { return blockDim.x; }
    template <int COUNT> __device__ void add_up(int64 (&own)[COUNT]) const { add_over_block(own); }

    __device__ Sample sample(int k) const {
        const Place at = lattice_place(cells, k);
        const int cell = cell_at(at.row, at.column);
        if (cell < 0 || field(DEPTH, cell) == 0) return {at.column, at.row};
        return {at.column, at.row, optics.point(at.column, at.row, cells.side, field(DEPTH, cell)), tangent(cell)};
    }

    __device__ int elect() const {
        static_assert(N_LATTICE % WARP == 0 && N_PROPOSALS * sizeof(int) <= PROPOSALS_AT);
        Shared<Plane> proposals = shared_array<Plane>(PROPOSALS_AT);
        ROLLED for (int i = threadIdx.x; i < N_PROPOSALS; i += blockDim.x) proposals[i] = proposal(*this, i);
        Shared<int> counts = new_counts(N_PROPOSALS);
        ROLLED for (int k = threadIdx.x; k < N_LATTICE; k += blockDim.x) {
            const Sample own = sample(k);
            if (!__ballot_sync(WHOLE_WARP, own.point.z > 0)) continue;
            for (int i = 0; i < N_PROPOSALS; ++i) {
                const unsigned inliers = __ballot_sync(WHOLE_WARP, is_inlier(proposals[i], PROPOSAL_SHARE, own));
                if (threadIdx.x % WARP == 0 && inliers) atomicAdd(&counts[i], __popc(inliers));
            }
        }
        __syncthreads();
        const int best = best_proposal(counts);
        __syncthreads();
        return best;
    }

    // By a radix select, in two halves.
    __device__ int floor_height(Vector up) const {
        Found found = {0, 0};
        int lowest = -HEIGHT_LIMIT;
        ROLLED for (int shift = BIN_BITS; shift >= 0; shift -= BIN_BITS) {
            __syncthreads();
            Shared<int> counts = new_counts(HEIGHT_BINS);
            ROLLED for (int cell = threadIdx.x; cell < n_cells(); cell += blockDim.x) {
                const Vector point = optics.point(place(cell).column, place(cell).row, cells.side, field(DEPTH, cell));
                const int bin = (whole_height(up, point) - lowest) >> shift;
                if (point.z > 0 && (unsigned)bin < (unsigned)HEIGHT_BINS) atomicAdd(&counts[bin], 1);
            }
            __syncthreads();
            found = find_rank(counts, [&](int total) { return shift ? total / FLOOR_SHARE : found.rank; });
            if (found.bin == HEIGHT_BINS) return 0;
            lowest += found.bin << shift;
        }
        return lowest;
    }
};

__device__ inline void average_cells(const BoxTeam& team, const Stored& stored) {
    const int side = team.cells.side;
    ROLLED for (int cell = threadIdx.x; cell < team.n_cells(); cell += blockDim.x) {
        const int top = team.place(cell).row * side - stored.box.top;
        const int left = team.place(cell).column * side - stored.box.left;
        int total = 0;
        int count = 0;
        ROLLED for (int y = top; y < top + side; ++y) {
            for (int x = left; x < left + side; ++x) {
                const int reading = stored.reading(y, x);
                total += is_reading(reading) ? reading : 0;
                count += is_reading(reading);
            }
        }
        const Mean mean = mean_of(total, count);
        team.field(DEPTH, cell) = mean.depth;
        team.field(INVERSE, cell) = mean.inverse;
    }
}

// Nothing reads the other fields of an empty cell.
__device__ inline void fit_cells(const BoxTeam& team) {
    auto inverse_at = [&](int row, int column) {
        const int cell = team.cell_at(row, column);
        return cell < 0 ? 0.0f : team.field(INVERSE, cell);
    };
    ROLLED for (int cell = threadIdx.x; cell < team.n_cells(); cell += blockDim.x) {
        const float depth = team.field(DEPTH, cell);
        if (depth == 0) continue;
        const Plane fine = fit_window(inverse_at, team.optics, team.cells.side, team.place(cell), depth, 1);
        team.field(FINE_X, cell) = fine.normal.x;
        team.field(FINE_Y, cell) = fine.normal.y;
        const Plane wide = fit_window(inverse_at, team.optics, team.cells.side, team.place(cell), depth, WIDE_SPACING);
        team.field(NORMAL_X, cell) = wide.normal.x;
        team.field(NORMAL_Y, cell) = wide.normal.y;
        team.field(NORMAL_Z, cell) = wide.normal.z;
        team.field(OFFSET, cell) = wide.offset;
    }
}

__device__ inline void write_planes(const BoxTeam& team, const Stored& stored, const Scene& scene, Out<unsigned short> made) {
    constexpr int COMPACT_PLANES[] = {PLANE_HEIGHT, UP_HEIGHT, NORMAL_X_PLANE, NORMAL_Y_PLANE, UP_ANGLE};
    ROLLED for (int at = threadIdx.x; at < stored.view.plane_size; at += blockDim.x) {
        const int reading = stored.view.planes[stored.view.offset + at];
        int values[] = {FAR, FAR, FAR, FAR, FAR};
        if (is_reading(reading)) {
            const unsigned y = (unsigned)at / stored.view.pitch + stored.box.top;
            const unsigned x = (unsigned)at % stored.view.pitch + stored.box.left;
            const int cell = team.cell_at(y / team.cells.side, x / team.cells.side);
            const Surface surface = {team.field(FINE_X, cell), team.field(FINE_Y, cell), team.tangent(cell)};
            const Vector point = team.optics.point(x, y, 1, (float)reading);
            UNROLLED for (int i = 0; i < 5; ++i) values[i] = in_plane(shape_value(COMPACT_PLANES[i], surface, scene, point), reading);
        }
        made[stored.made_at(0, at)] = reading;
        UNROLLED for (int i = 0; i < 5; ++i) made[stored.made_at(1 + i, at)] = values[i];
    }
}

extern "C" __global__ void __launch_bounds__(256, 2) make_shape_planes(
    STORED_PARAMETERS, In<Camera> cameras, int knows_scenes, Shared<Scene> scenes, Shared<float> fields, Out<unsigned short> made
) {
    const int frame = first_frame + blockIdx.x;
    const Stored stored = STORED(frame);
    const Box& box = stored.box;
    const BoxTeam team = {
        cells_of(cameras[frame].width, cameras[frame].height, box.cell),
        {box.pixel_angle, box.centre_x, box.centre_y},
        box.top / box.cell, box.left / box.cell, box.rows, box.columns,
        fields + (box.offset - boxes[first_frame].offset) * (N_FIELDS + 1),
    };
    average_cells(team, stored);
    __syncthreads();
    fit_cells(team);
    __syncthreads();
    const Scene scene = knows_scenes ? scenes[frame] : scene_of(team);
    if (!knows_scenes && threadIdx.x == 0) scenes[frame] = scene;
    write_planes(team, stored, scene, made);
}
