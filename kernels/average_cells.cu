// Each cell's mean depth and its inverse, or zeros if it has no reading. A thread owns a cell.
#include "shape.cuh"

extern "C" __global__ void average_cells(SHAPE_PARAMETERS, In<unsigned short> depth, Out<float> fields, Out<float> inverse) {
    const Cells cells = CELLS_OF_FRAMES;
    const Place cell = cells.cell(thread_number());
    if (cell.frame >= n_frames) return;
    int total = 0;
    int count = 0;
    for (int y = cell.row * side; y < min((cell.row + 1) * side, height); ++y) {
        for (int x = cell.column * side; x < min((cell.column + 1) * side, width); ++x) {
            const int reading = depth[cells.pixel_at(cell.frame, y, x)];
            total += is_reading(reading) ? reading : 0;
            count += is_reading(reading);
        }
    }
    fields[thread_number() * N_FIELDS + DEPTH] = (float)total / (float)max(count, 1);
    inverse[thread_number()] = (float)count / (float)max(total, 1);
}
