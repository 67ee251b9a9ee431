// Each pixel's answer, from those of the four cells around it that lie on its surface. A thread owns a pixel.
#include "refinement.cuh"
#include "threads.cuh"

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
    const Between down = between_cells(pixel.row, side, cells.n_rows);
    const Between across = between_cells(pixel.column, side, cells.n_columns);
    const Corners corners = corners_of(cells, records, pixel.frame, down, across, reading, share);
    const Verdict verdict = verdict_of(corners, evidence, n_classes);
    labels[at] = codes[verdict.winner];
    if (answer == LABELS) return;
    confidence[at] = share_of(verdict.best, verdict.total);
    if (confidence[at] < min_confidence) labels[at] = NO_LABEL;
    for (int k = 0; answer == PROBABILITIES && k < n_classes; ++k) {
        proba[at * n_classes + k] = probability_of(corners.evidence_for(k, evidence, n_classes), verdict.total);
    }
}
