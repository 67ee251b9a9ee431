// One round's rounded means, along the rows of its images or down the columns of what that gave. Edges repeat.
// A thread owns a strip of pixels of one mean, along which it slides a sum. A warp's strips lie side by side.
#include "appearance.cuh"
#include "threads.cuh"

constexpr int STRIP = 8;

extern "C" __global__ void box_means(
    APPEARANCE_PARAMETERS, int is_second, int n_means, int is_down, In<unsigned short> layers, Out<unsigned short> means
) {
    const int length = is_down ? height : width;
    const int n_strips = (length + STRIP - 1) / STRIP;
    const Place strip = place_of(thread_number(), is_down ? n_strips : height, is_down ? width : n_strips);
    const int mean = strip.frame / n_frames;
    if (mean >= n_means) return;
    const Box box = box_of(is_second, mean);
    const int radius = box.radius * step;
    const int first = STRIP * (is_down ? strip.row : strip.column);
    const int pitch = is_down ? width : 1;
    const int64 layer_size = (int64)n_frames * width * height;
    const int64 line = strip.frame * width * height + (is_down ? strip.column : strip.row * width);
    const In<unsigned short> source = layers + (line + (is_down ? 0 : (box.image - mean) * layer_size));
    auto value_at = [&](int place) { return source[min(max(place, 0), length - 1) * pitch]; };

    unsigned total = radius;
#pragma unroll 4
    for (int place = first - radius; place < first + radius; ++place) total += value_at(place);
#pragma unroll
    for (int i = 0; i < STRIP; ++i) {
        total += value_at(first + i + radius);
        if (first + i < length) means[line + (first + i) * pitch] = total / (2 * radius + 1);
        total -= value_at(first + i - radius);
    }
}
