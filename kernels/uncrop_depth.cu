// Stored frames of one size, each put back in its place in the whole frame. A thread owns a pixel of those.
#include "cells.cuh"
#include "stored_frames.cuh"
#include "threads.cuh"

extern "C" __global__ void uncrop_depth(STORED_PARAMETERS, int first, int n_frames, int width, int height, Out<unsigned short> depth) {
    const Place pixel = place_of(thread_number(), height, width);
    if (pixel.frame >= n_frames) return;
    const Stored stored = STORED(first + pixel.frame);
    depth[thread_number()] = stored.reading(pixel.row - stored.box.top, pixel.column - stored.box.left);
}
