// A frame's largest plane, up direction and floor, which gpuforest/backends/reference/shape.py explains.
//
// A team finds them: a GPU's block, or one thread of a CPU. Its members share the cells and add up whole
// numbers, so order does not matter, and each then works out the same small result. A team has:
//   cells, optics
//   member(), size()    this member's number, and how many there are
//   sample(k)           the Sample at `lattice_place(cells, k)`
//   add_up(totals)      replaces an array of int64 by its sum over the members
//   elect()             `best_proposal` of the proposals' counts of inliers
// and, for `scene_of`:
//   floor_height(up)    the `whole_height` that one in FLOOR_SHARE of the cells with a reading lies below, or 0
#pragma once
#include "shape.cuh"

constexpr int N_LATTICE = LATTICE_ROWS * LATTICE_COLUMNS;
constexpr int N_PROPOSALS = (N_LATTICE + PROPOSAL_STEP - 1) / PROPOSAL_STEP;
constexpr int HEIGHT_LIMIT = 1 << (HEIGHT_BITS - 1);

struct Sample { int column, row; Vector point; Plane tangent; };

__device__ inline Place lattice_place(const Cells& cells, int k) {
    const int row = (2 * (k / LATTICE_COLUMNS) + 1) * cells.n_rows / (2 * LATTICE_ROWS);
    return {0, row, (2 * (k % LATTICE_COLUMNS) + 1) * cells.n_columns / (2 * LATTICE_COLUMNS)};
}

__device__ inline bool is_inlier(const Plane& plane, float share, const Sample& sample) {
    const bool is_close = fabsf(height_above(plane, sample.point)) <= share * sample.point.z;
    const bool is_parallel = dot(plane.normal, sample.tangent.normal) >= SAME_NORMAL;
    return (sample.point.z > 0) & is_close & is_parallel;
}

// An empty cell proposes a plane that has no inliers.
template <class Team> __device__ inline Plane proposal(const Team& team, int number) {
    const Sample proposer = team.sample(number * PROPOSAL_STEP);
    return proposer.point.z > 0 ? proposer.tangent : Plane{};
}

// The sample whose proposal has the most inliers, or -1 if it has too few.
template <class Counts> __device__ inline int best_proposal(const Counts& counts) {
    int best = 0;
    int most = 0;
    for (int i = 0; i < N_PROPOSALS; ++i) {
        const int count = counts[i];
        best = count > most ? i : best;
        most = max(most, count);
    }
    return most < FEWEST_INLIERS ? -1 : best * PROPOSAL_STEP;
}

__device__ inline int whole_height(Vector up, Vector point) {
    return (int)min(max(rintf(dot(up, point)), (float)-HEIGHT_LIMIT), HEIGHT_LIMIT - 1.0f);
}

template <class Team> __device__ inline Plane largest_plane(const Team& team) {
    const int best = team.elect();
    if (best < 0) return {};
    const float depth = team.sample(best).point.z;
    Plane plane = team.sample(best).tangent;
    for (int refit = N_REFITS; refit > 0; --refit) {
        int64 totals[9] = {};
        for (int k = team.member(); k < N_LATTICE; k += team.size()) {
            const Sample sample = team.sample(k);
            if (!is_inlier(plane, REFIT_SHARE * (float)refit, sample)) continue;
            const int i = sample.column;
            const int j = sample.row;
            const int64 r = (int)rintf(min(depth / sample.point.z, 256.0f) * INVERSE_SCALE);
            const int64 terms[] = {1, i, j, i * i, i * j, j * j, r, i * r, j * r};
            UNROLLED for (int term = 0; term < 9; ++term) totals[term] += terms[term];
        }
        team.add_up(totals);
        if (2 * totals[0] < FEWEST_INLIERS) break;
        auto total = [&](int term) { return (double)totals[term]; };
        const FitSums<double> sums = {
            total(0), total(1), total(2), total(3), total(4), total(5), total(6), total(7), total(8)};
        const double cell_angle = (float)team.cells.side * team.optics.pixel_angle;
        plane = fit_plane<double>(sums, 0, cell_angle, team.optics.point(0, 0, team.cells.side, 1.0f), depth * INVERSE_SCALE);
    }
    return plane;
}

template <class Team> __device__ inline Vector up_direction(const Team& team, const Plane& largest) {
    Vector up = -largest.normal.y >= LEVEL_ENOUGH ? largest.normal : Vector{0, -1, 0};
    for (int step = 0; step < (largest.offset != 0 ? UP_STEPS : 0); ++step) {
        int64 totals[4] = {};  // a count, and the pulls along x, y and z
        for (int k = team.member(); k < N_LATTICE; k += team.size()) {
            const Sample sample = team.sample(k);
            if (sample.point.z == 0) continue;
            const Vector normal = sample.tangent.normal;
            const float cosine = dot(up, normal);
            const int sign = (fabsf(cosine) >= PARALLEL) - (fabsf(cosine) <= PERPENDICULAR);
            totals[0] += sign != 0;
            totals[1] += sign * (int)rintf(normal.x * cosine * UP_SCALE);
            totals[2] += sign * (int)rintf(normal.y * cosine * UP_SCALE);
            totals[3] += sign * (int)rintf(normal.z * cosine * UP_SCALE);
        }
        team.add_up(totals);
        const float scale = (float)max((int)totals[0], 1) * UP_SCALE;
        up = {up.x + (float)totals[1] / scale, up.y + (float)totals[2] / scale, up.z + (float)totals[3] / scale};
        const float length = sqrtf(dot(up, up));
        up = {up.x / length, up.y / length, up.z / length};
    }
    return up;
}

template <class Team> __device__ inline Scene scene_of(const Team& team) {
    const Plane largest = largest_plane(team);
    const Vector up = up_direction(team, largest);
    return {largest, {up, (float)-team.floor_height(up)}};
}
