// Refinement's cells, and their probabilities as whole numbers. A thread owns one class of one cell.
#include "refinement.cuh"
#include "threads.cuh"

extern "C" __global__ void start_cells(
    CELLS_PARAMETERS, int n_classes, In<unsigned short> depth, In<int> picks, In<float> proba, int span,
    Out<Cell> records, Out<unsigned short> evidence
) {
    const int64 number = thread_number() / n_classes;
    const int64 frame = CELLS_OF_FRAMES.cell(number).frame;
    if (frame >= n_frames) return;
    evidence[thread_number()] = cell_evidence(proba[thread_number()]);
    if (thread_number() != number * n_classes) return;
    const int reading = picks[number] < 0 ? 0 : depth[frame * width * height + picks[number]];
    records[number] = cell_record(reading, side, span);
}
