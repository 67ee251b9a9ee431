// Each value averaged with those of its eight neighbours on the same surface. A thread owns a pixel.
#include "bodies.cuh"
#include "threads.cuh"

extern "C" __global__ void average_on_surfaces(
    In<float> values, In<unsigned short> depth, int width, int height, int pixel_scale, Out<float> averages
) {
    const int at = thread_number();
    if (at >= width * height) return;
    const int row = at / width;
    const int column = at % width;
    const int own_mm = depth[at];
    const int limit_mm = noise_mm(own_mm) + STEEPEST_SLOPE * (own_mm * pixel_scale >> 16);
    float total = 0;
    int count = 0;
    for (int y = max(row - 1, 0); y < min(row + 2, height); ++y) {
        for (int x = max(column - 1, 0); x < min(column + 2, width); ++x) {
            const int other_mm = depth[y * width + x];
            if (other_mm == 0 || gap_between(other_mm, own_mm) >= limit_mm) continue;
            total += values[y * width + x];
            count += 1;
        }
    }
    averages[at] = own_mm == 0 ? 0 : total / count;
}
