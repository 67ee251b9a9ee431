// Each pixel's answer, from those of the four cells around it that lie on its surface. A thread owns a pixel.
#include "evidence.cuh"
#include "threads.cuh"

// Calls `visit(k, evidence)` with the pixel's evidence for each class in turn, and zeros up to a multiple of eight.
template <class Visit>
__device__ inline void for_each_class(const Corners& corners, In<EightClasses> evidence, int64 n_cells, int n_classes, Visit visit) {
#pragma unroll 1
    for (int first = 0; first < n_classes; first += 8) {
        int totals[8] = {};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            EightClasses eight = {};
            if (corners.weights[i]) eight = evidence[first / 8 * n_cells + corners.cells[i]];
#pragma unroll
            for (int k = 0; k < 8; ++k) totals[k] += corners.weights[i] * eight.of(k);
        }
#pragma unroll
        for (int k = 0; k < 8; ++k) visit(first + k, totals[k]);
    }
}

extern "C" __global__ void enlarge_cells(
    CELLS_PARAMETERS, int n_classes, In<unsigned short> depth, In<Cell> records, In<EightClasses> evidence,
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
    const Between down = between_cells(pixel.row, side, cells.n_rows);
    const Between across = between_cells(pixel.column, side, cells.n_columns);
    const Corners corners = corners_of(cells, records, pixel.frame, down, across, reading, share);
    const int64 n_cells = cells.cell_at(n_frames, 0, 0);
    Verdict verdict = {};
    for_each_class(corners, evidence, n_cells, n_classes, [&](int k, int own) { verdict.count(k, own); });
    labels[at] = codes[verdict.winner];
    if (answer == LABELS) return;
    const float sureness = share_of(verdict.best, verdict.total);
    confidence[at] = sureness;
    if (sureness < min_confidence) labels[at] = NO_LABEL;
    if (answer != PROBABILITIES) return;
    for_each_class(corners, evidence, n_cells, n_classes, [&](int k, int own) {
        if (k < n_classes) proba[at * n_classes + k] = probability_of(own, verdict.total);
    });
}
