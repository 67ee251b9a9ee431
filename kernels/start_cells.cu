// Refinement's cells, and their probabilities as whole numbers. A thread owns one class of one cell.
#include "refinement.cuh"

extern "C" __global__ void start_cells(
    CELLS_PARAMETERS, int n_classes, In<unsigned short> depth, In<int> picks, In<float> proba, int span,
    Out<Cell> records, Out<unsigned short> evidence
) {
    const int64 number = thread_number() / n_classes;
    const int64 frame = CELLS_OF_FRAMES.cell(number).frame;
    if (frame >= n_frames) return;
    evidence[thread_number()] = (int)max(rintf(proba[thread_number()] * (float)CELL_CERTAIN), 1.0f);
    if (thread_number() != number * n_classes) return;
    const int reading = picks[number] < 0 ? 0 : depth[frame * width * height + picks[number]];
    const int size = reading * side;
    records[number] = {(unsigned short)reading, (unsigned short)(size ? min((span + size / 2) / size, MOST_CELLS) : 0)};
}
