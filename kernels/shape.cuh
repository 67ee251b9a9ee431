// The constants of gpuforest/backends/shape.py, and the geometry that the shape kernels share.
// gpuforest/backends/reference/shape.py explains the method.
#pragma once
#include "cells.cuh"

enum Field { DEPTH, FINE_X, FINE_Y, NORMAL_X, NORMAL_Y, NORMAL_Z, OFFSET, N_FIELDS };
constexpr int N_SCENE_FIELDS = 8;
constexpr int TAPS = 2;
constexpr int WIDE_SPACING = 3;
constexpr float NOISE = 0.02f;
constexpr int STEEPEST = 3;
constexpr float RIDGE = 0.25f;
constexpr int LATTICE_COLUMNS = 40;
constexpr int LATTICE_ROWS = 32;
constexpr int PROPOSAL_STEP = 11;
constexpr int FEWEST_INLIERS = 100;
constexpr float SAME_NORMAL = 0.85f;
constexpr float PROPOSAL_SHARE = 0.016f;
constexpr float REFIT_SHARE = 0.004f;
constexpr int N_REFITS = 3;
constexpr float INVERSE_SCALE = 65536.0f;
constexpr float LEVEL_ENOUGH = 0.5f;
constexpr int UP_STEPS = 8;
constexpr float PARALLEL = 0.94f;
constexpr float PERPENDICULAR = 0.3f;
constexpr float UP_SCALE = 1024.0f;
constexpr int FLOOR_SHARE = 100;
constexpr int HEIGHT_BITS = 18;
constexpr float NORMAL_SCALE = 1000.0f;
constexpr float NO_PLANE = 32768.0f;

struct Vector { float x, y, z; };
struct Plane { Vector normal; float offset; };

__device__ inline float dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

struct Optics {
    float pixel_angle, centre_x, centre_y;

    // The point at a depth on the ray through the middle of a square of `side` pixels.
    __device__ Vector point(int column, int row, int side, float depth) const {
        const float middle = (float)(side - 1) * 0.5f;
        const float x = ((float)(column * side) + middle - centre_x) * pixel_angle;
        const float y = ((float)(row * side) + middle - centre_y) * pixel_angle;
        return {x * depth, y * depth, depth};
    }
};
#define SHAPE_PARAMETERS CELLS_PARAMETERS, float pixel_angle, float centre_x, float centre_y
#define OPTICS Optics{pixel_angle, centre_x, centre_y}

// A cell's fields lie together.
template <class Fields> __device__ inline Plane tangent_plane(const Fields& fields, int64 cell) {
    const int64 at = cell * N_FIELDS;
    return {{fields[at + NORMAL_X], fields[at + NORMAL_Y], fields[at + NORMAL_Z]}, fields[at + OFFSET]};
}

template <class T> struct FitSums { T n, i, j, ii, ij, jj, r, ir, jr; };

// The plane on which `depth` over the depth is `base` plus the r that best fits the sums. The sums' i and j
// count steps of `angle` from `ray`.
template <class T> __device__ inline Plane fit_plane(const FitSums<T>& sums, T base, T angle, Vector ray, T depth) {
    const T spread_i = sums.ii - sums.i * sums.i / sums.n + (T)RIDGE;
    const T spread_j = sums.jj - sums.j * sums.j / sums.n + (T)RIDGE;
    const T shared = sums.ij - sums.i * sums.j / sums.n;
    const T with_i = sums.ir - sums.i * sums.r / sums.n;
    const T with_j = sums.jr - sums.j * sums.r / sums.n;
    const T determinant = spread_i * spread_j - shared * shared;
    const T slope_i = (spread_j * with_i - shared * with_j) / determinant;
    const T slope_j = (spread_i * with_j - shared * with_i) / determinant;
    const T level = (sums.r - slope_i * sums.i - slope_j * sums.j) / sums.n + base;
    const T across = slope_i / angle;
    const T down = slope_j / angle;
    const T forward = level - across * (T)ray.x - down * (T)ray.y;
    const T length = sqrt(across * across + down * down + forward * forward);
    return {{(float)(-across / length), (float)(-down / length), (float)(-forward / length)}, (float)(depth / length)};
}
