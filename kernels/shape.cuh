// The constants of gpuforest/backends/shape.py, and the arithmetic of the shape planes.
// gpuforest/backends/reference/shape.py explains the method.
#pragma once
#include "cells.cuh"

enum Field { DEPTH, FINE_X, FINE_Y, NORMAL_X, NORMAL_Y, NORMAL_Z, OFFSET, N_FIELDS };
enum ShapePlane { NORMAL_X_PLANE, NORMAL_Y_PLANE, RELIEF, PLANE_HEIGHT, UP_HEIGHT, UP_ANGLE, N_SHAPE_PLANES };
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
__device__ inline float height_above(const Plane& plane, Vector point) { return dot(plane.normal, point) + plane.offset; }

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

// A cell's mean depth and its inverse, or zeros if it has no reading.
struct Mean { float depth, inverse; };

__device__ inline Mean mean_of(int total, int count) {
    return {(float)total / (float)max(count, 1), (float)count / (float)max(total, 1)};
}

__device__ inline Mean average_cell(const Cells& cells, In<unsigned short> depth, Place cell) {
    int total = 0;
    int count = 0;
    for (int y = cell.row * cells.side; y < min((cell.row + 1) * cells.side, cells.height); ++y) {
        for (int x = cell.column * cells.side; x < min((cell.column + 1) * cells.side, cells.width); ++x) {
            const int reading = depth[cells.pixel_at(cell.frame, y, x)];
            total += is_reading(reading) ? reading : 0;
            count += is_reading(reading);
        }
    }
    return mean_of(total, count);
}

// A cell's tangent plane. `inverse_at(row, column)` is a cell's inverse depth, and 0 outside the frame.
// It has no branches, so that a CPU can fit several cells at once.
template <class Inverse>
__device__ inline Plane fit_window(Inverse inverse_at, const Optics& optics, int side, Place cell, float depth, int spacing) {
    const float tap_angle = (float)(spacing * side) * optics.pixel_angle;
    FitSums<float> sums = {};
    UNROLLED for (int j = -TAPS; j <= TAPS; ++j) {
        UNROLLED for (int i = -TAPS; i <= TAPS; ++i) {
            const float other = inverse_at(cell.row + j * spacing, cell.column + i * spacing);
            const float change = other * depth - 1.0f;
            const float limit = NOISE + (float)(STEEPEST * max(abs(i), abs(j))) * tap_angle;
            const bool is_near = (other > 0) & (fabsf(change) <= limit);
            const float weight = is_near ? 1.0f : 0.0f;
            const float r = is_near ? change : 0.0f;
            sums.n += weight;
            sums.i += weight * (float)i;
            sums.j += weight * (float)j;
            sums.ii += weight * (float)(i * i);
            sums.ij += weight * (float)(i * j);
            sums.jj += weight * (float)(j * j);
            sums.r += r;
            sums.ir += r * (float)i;
            sums.jr += r * (float)j;
        }
    }
    sums.n = max(sums.n, 1.0f);
    return fit_plane(sums, 1.0f, tap_angle, optics.point(cell.column, cell.row, side, 1.0f), depth);
}

// What is known of a cell's surface, and of a frame. The largest plane's offset is 0 if there is none.
struct Surface { float fine_x, fine_y; Plane tangent; };
struct Scene { Plane largest, floor; };
static_assert(sizeof(Scene) == N_SCENE_FIELDS * sizeof(float));

__device__ inline float shape_value(int plane, const Surface& surface, const Scene& scene, Vector point) {
    switch (plane) {
        case NORMAL_X_PLANE: return surface.fine_x * NORMAL_SCALE;
        case NORMAL_Y_PLANE: return surface.fine_y * NORMAL_SCALE;
        case RELIEF: return height_above(surface.tangent, point);
        case PLANE_HEIGHT: return dot(scene.largest.normal, point) + (scene.largest.offset != 0 ? scene.largest.offset : NO_PLANE);
        case UP_HEIGHT: return height_above(scene.floor, point);
        default: return dot(scene.floor.normal, surface.tangent.normal) * NORMAL_SCALE;
    }
}

// A value as a plane holds it. Where there is no reading it may be NaN, which `max` drops as its second argument.
__device__ inline int in_plane(float value, int reading) {
    const int steps = (int)min(max((float)-MAX_RESPONSE, rintf(value)), MAX_RESPONSE - 1.0f);
    return is_reading(reading) ? steps + PLANE_ZERO : FAR;
}
