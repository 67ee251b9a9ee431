// The constants of gpuforest/backends/refinement.py, and the arithmetic of refinement.
// gpuforest/backends/reference/refinement.py explains the method.
#pragma once
#include "cells.cuh"

constexpr int CELL_CERTAIN = 65535;
constexpr int N_PASSES = 4;
constexpr int MOST_CELLS = 1023;
constexpr int NOISE_SHIFT = 6;
constexpr int SHARE_BITS = 10;
constexpr int FRACTION_STEPS = 8;

// The place in its frame of the pixel that stands for a cell: its middle, or else its first with a reading, or -1.
__device__ inline int pick_pixel(const Cells& cells, In<unsigned short> depth, Place cell) {
    auto place = [&](int down, int across) {
        const int y = cell.row * cells.side + down;
        const int x = cell.column * cells.side + across;
        const bool is_inside = y < cells.height && x < cells.width;
        return is_inside && is_reading(depth[cells.pixel_at(cell.frame, y, x)]) ? y * cells.width + x : -1;
    };
    int pick = place(cells.side / 2, cells.side / 2);
    for (int down = 0; pick < 0 && down < min(cells.side, cells.height); ++down) {
        for (int across = 0; pick < 0 && across < min(cells.side, cells.width); ++across) pick = place(down, across);
    }
    return pick;
}

// A cell's depth, or 0 if it is empty, and how many cells its last pass reaches.
struct alignas(4) Cell { unsigned short depth, farthest; };

__device__ inline Cell cell_record(int reading, int side, int span) {
    const int size = reading * side;
    return {(unsigned short)reading, (unsigned short)(size ? min((span + size / 2) / size, MOST_CELLS) : 0)};
}

__device__ inline int cell_evidence(float probability) { return (int)max(rintf(probability * (float)CELL_CERTAIN), 1.0f); }

// The two cells that one pass mixes with a cell, counted from that cell. One that is on another surface is 0.
struct Partners { int before, after; };

// The cell numbered `own` is at `place` of a line that ends at `last`, and whose cells are `step` apart.
// `length` is how far the pass reaches, in depth units.
__device__ inline Partners partners_in_line(In<Cell> records, int64 own, int place, int last, int step, int shift, int length) {
    const int depth = records[own].depth;
    const int distance = records[own].farthest >> shift;
    const int before = -min(distance, place) * step;
    const int after = min(distance, last - place) * step;
    const int first = records[own + before].depth;
    const int second = records[own + after].depth;
    const int noise = depth >> NOISE_SHIFT;
    const bool is_straight = (first > 0) & (second > 0) & (abs(first + second - 2 * depth) <= noise + length / 4);
    auto is_taken = [&](int other) { return is_straight | ((other > 0) & (abs(other - depth) <= noise + length)); };
    return {before * is_taken(first), after * is_taken(second)};
}

__device__ inline Partners partners_of(const Cells& cells, In<Cell> records, Place cell, bool is_down, int shift, int length) {
    const int64 own = cells.cell_at(cell.frame, cell.row, cell.column);
    return is_down ? partners_in_line(records, own, cell.row, cells.n_rows - 1, cells.n_columns, shift, length)
                   : partners_in_line(records, own, cell.column, cells.n_columns - 1, 1, shift, length);
}

__device__ inline int mixed_evidence(int own, int before, int after) { return (2 * own + before + after + 2) >> 2; }

// The cells before and after a pixel along one axis, and how far it lies towards the second.
struct Between { int before, after, fraction; };

__device__ inline Between between_cells(int place, int side, int n_cells) {
    const int from_before = place + side - side / 2;  // counted from the middle of cell -1
    const int after = from_before / side;
    return {max(after - 1, 0), min(after, n_cells - 1), from_before % side * FRACTION_STEPS / side};
}

// The four cells around a pixel, and their weights. Only those on its surface have any, or else the nearest in depth.
struct Corners {
    int64 cells[4];
    int weights[4];

    __device__ int evidence_for(int k, In<unsigned short> evidence, int n_classes) const {
        int total = 0;
        UNROLLED for (int i = 0; i < 4; ++i) total += weights[i] * evidence[cells[i] * n_classes + k];
        return total;
    }
};

__device__ inline Corners corners_of(
    const Cells& cells, In<Cell> records, int64 frame, Between down, Between across, int reading, int share
) {
    Corners corners;
    int nearest = 0;
    int least_gap = 2 * FAR;
    UNROLLED for (int i = 0; i < 4; ++i) {
        const int64 cell = cells.cell_at(frame, i / 2 ? down.after : down.before, i % 2 ? across.after : across.before);
        const int row_weight = i / 2 ? down.fraction : FRACTION_STEPS - down.fraction;
        const int column_weight = i % 2 ? across.fraction : FRACTION_STEPS - across.fraction;
        const int gap = records[cell].depth ? abs(records[cell].depth - reading) : 2 * FAR;
        corners.cells[i] = cell;
        corners.weights[i] = gap <= reading * share >> SHARE_BITS ? 1 + 4 * row_weight * column_weight : 0;
        nearest = gap < least_gap ? i : nearest;
        least_gap = min(least_gap, gap);
    }
    UNROLLED for (int i = 0; i < 4; ++i) corners.weights[i] = max(corners.weights[i], (int)(i == nearest));
    return corners;
}

// The first class with the most evidence, its evidence, and that of all classes.
struct Verdict {
    int winner, best, total;

    __device__ void count(int k, int evidence) {
        winner = evidence > best ? k : winner;
        best = max(best, evidence);
        total += evidence;
    }
};

__device__ inline Verdict verdict_of(const Corners& corners, In<unsigned short> evidence, int n_classes) {
    Verdict verdict = {};
    for (int k = 0; k < n_classes; ++k) verdict.count(k, corners.evidence_for(k, evidence, n_classes));
    return verdict;
}
