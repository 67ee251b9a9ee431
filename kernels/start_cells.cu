// Refinement's cells, and their probabilities as whole numbers. A thread owns a cell.
#include "evidence.cuh"
#include "threads.cuh"

extern "C" __global__ void start_cells(
    CELLS_PARAMETERS, int n_classes, In<unsigned short> depth, In<int> picks, In<float> proba, int span,
    Out<Cell> records, Out<EightClasses> evidence
) {
    const Cells cells = CELLS_OF_FRAMES;
    const int64 number = thread_number();
    const int64 frame = cells.cell(number).frame;
    if (frame >= n_frames) return;
    const int reading = picks[number] < 0 ? 0 : depth[frame * width * height + picks[number]];
    records[number] = cell_record(reading, side, span);
    if (reading == 0) return;
    for (int first = 0; first < n_classes; first += 8) {
        EightClasses eight = {};
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            const unsigned own = first + k < n_classes ? cell_evidence(proba[number * n_classes + first + k]) : 0;
            eight.pairs[k / 2] |= own << k % 2 * 16;
        }
        evidence[cells.cell_at(first / 8 * (int64)n_frames, 0, 0) + number] = eight;
    }
}
