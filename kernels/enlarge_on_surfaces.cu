// Labels for every pixel, from those of every `step`-th row and column. A thread owns a pixel.
#include "bodies.cuh"
#include "threads.cuh"

extern "C" __global__ void enlarge_on_surfaces(
    In<unsigned short> labels, In<unsigned short> depth, int width, int height, int step, Out<unsigned short> enlarged
) {
    const int at = thread_number();
    if (at >= width * height) return;
    const int n_columns = (width + step - 1) / step;
    const int n_rows = (height + step - 1) / step;
    const int own_mm = depth[at];
    int least_mm = own_mm == 0 ? 0 : ENLARGING_MM + noise_mm(own_mm);
    int label = 0;
    for (int corner = 0; corner < 4; ++corner) {
        const int row = min(at / width / step + corner / 2, n_rows - 1);
        const int column = min(at % width / step + corner % 2, n_columns - 1);
        const int gap_mm = gap_between(depth[(row * width + column) * step], own_mm);
        if (gap_mm < least_mm) {
            least_mm = gap_mm;
            label = labels[row * n_columns + column];
        }
    }
    enlarged[at] = label;
}
