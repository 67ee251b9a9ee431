// Whole frames' planes, cut down to their boxes and given a border of FAR, as a chunk's planes from `first_full` on.
// If nothing else comes before them, it copies the depth too. A thread owns a pixel of a whole frame with a border.
#include "cells.cuh"
#include "stored_frames.cuh"
#include "threads.cuh"

extern "C" __global__ void crop_planes(
    STORED_PARAMETERS, int first, int n_frames, int width, int height, int first_full, In<unsigned short> whole,
    Out<unsigned short> made
) {
    const Place pixel = place_of(thread_number(), height + 1, width + 1);
    if (pixel.frame >= n_frames) return;
    const Stored stored = STORED(first + pixel.frame);
    const int y = pixel.row;
    const int x = pixel.column;
    if (y > stored.view.height || x > stored.view.width) return;
    const bool is_border = y == stored.view.height || x == stored.view.width;
    if (first_full == 1) made[stored.made_at(0, y * stored.view.pitch + x)] = stored.reading(y, x);
    for (int plane = first_full; plane < n_made; ++plane) {
        const int64 layer = pixel.frame * (n_made - first_full) + plane - first_full;
        const int value = is_border ? FAR : whole[(layer * height + y + stored.box.top) * width + x + stored.box.left];
        made[stored.made_at(plane, y * stored.view.pitch + x)] = value ? value : FAR;
    }
}
