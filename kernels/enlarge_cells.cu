// Each pixel's answer, from those of the four cells around it that lie on its surface. A thread owns a pixel.
#include "refinement.cuh"

// The cell before a pixel or the cell after it, along one axis, and its weight.
struct Side { int cell, weight; };

__device__ inline Side side_of(int place, int side, int n_cells, bool is_after) {
    const int from_before = place + side - side / 2;  // counted from the middle of cell -1
    const int fraction = from_before % side * FRACTION_STEPS / side;
    if (is_after) return {min(from_before / side, n_cells - 1), fraction};
    return {max(from_before / side - 1, 0), FRACTION_STEPS - fraction};
}

extern "C" __global__ void enlarge_cells(
    CELLS_PARAMETERS, int n_classes, In<unsigned short> depth, In<Cell> records, In<unsigned short> evidence,
    int share, In<unsigned char> codes, int answer, float min_confidence, Out<unsigned char> labels,
    Out<float> confidence, Out<float> proba
) {
    const Cells cells = CELLS_OF_FRAMES;
    const int64 at = thread_number();
    const Place pixel = cells.pixel(at);
    if (pixel.frame >= n_frames) return;
    const int reading = depth[at];
    if (!is_reading(reading)) {
        labels[at] = NO_LABEL;
        if (answer != LABELS) confidence[at] = 0;
        for (int k = 0; answer == PROBABILITIES && k < n_classes; ++k) proba[at * n_classes + k] = 0;
        return;
    }
    int64 starts[4];
    int weights[4];
    int nearest = 0;
    int least_gap = 2 * FAR;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const Side down = side_of(pixel.row, side, cells.n_rows(), i / 2);
        const Side across = side_of(pixel.column, side, cells.n_columns(), i % 2);
        const int64 cell = cells.cell_at(pixel.frame, down.cell, across.cell);
        const int gap = records[cell].depth ? abs(records[cell].depth - reading) : 2 * FAR;
        starts[i] = cell * n_classes;
        weights[i] = gap <= reading * share >> SHARE_BITS ? 1 + 4 * down.weight * across.weight : 0;
        nearest = gap < least_gap ? i : nearest;
        least_gap = min(least_gap, gap);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) weights[i] = i == nearest ? max(weights[i], 1) : weights[i];
    auto sum = [&](int k) {
        int total = 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) total += weights[i] * evidence[starts[i] + k];
        return total;
    };
    int winner = 0, best = 0, total = 0;
    for (int k = 0; k < n_classes; ++k) {
        const int own = sum(k);
        winner = own > best ? k : winner;
        best = max(best, own);
        total += own;
    }
    labels[at] = codes[winner];
    if (answer == LABELS) return;
    confidence[at] = share_of(best, total);
    if (confidence[at] < min_confidence) labels[at] = NO_LABEL;
    for (int k = 0; answer == PROBABILITIES && k < n_classes; ++k) proba[at * n_classes + k] = (float)sum(k) / (float)total;
}
