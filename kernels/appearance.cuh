// The planes of colour and infrared images, which gpuforest/backends/appearance.py explains.
//
// They take two rounds of box means. split_colours makes the images that the first round averages, and
// find_changes those of the second, from the first's means. Arrays hold layers, each a whole stack of frames.
#pragma once
#include "cells.cuh"

constexpr int DARK = 1024;
constexpr int HUE_SCALE = 16383;
constexpr int MIDDLE = 16384;

enum FirstImage { BRIGHTNESS, RED_SHARE, BLUE_SHARE };
enum SecondImage { FINE_BRIGHTNESS, CHANGE_ACROSS, CHANGE_DOWN, CONTRAST };
enum FirstMean { MEAN_1, MEAN_2, MEAN_3, MEAN_5, MEAN_8, MEAN_20, REDNESS, BLUENESS };
enum SecondMean { SMOOTH, EDGES_ACROSS, EDGES_DOWN, TEXTURE };

// The image that a mean is of, and its radius in steps.
struct Box { int image, radius; };

__device__ inline Box box_of(bool is_second, int mean) {
    if (is_second) {
        switch (mean) {
            case SMOOTH: return {FINE_BRIGHTNESS, 1};
            case EDGES_ACROSS: return {CHANGE_ACROSS, 3};
            case EDGES_DOWN: return {CHANGE_DOWN, 3};
            default: return {CONTRAST, 10};
        }
    }
    switch (mean) {
        case MEAN_1: return {BRIGHTNESS, 1};
        case MEAN_2: return {BRIGHTNESS, 2};
        case MEAN_3: return {BRIGHTNESS, 3};
        case MEAN_5: return {BRIGHTNESS, 5};
        case MEAN_8: return {BRIGHTNESS, 8};
        case MEAN_20: return {BRIGHTNESS, 20};
        case REDNESS: return {RED_SHARE, 2};
        default: return {BLUE_SHARE, 2};
    }
}

// One pixel, in any layer.
struct Spot {
    int n_frames, width, height, step;
    Place pixel;

    // So many steps from the pixel. The frame's edges repeat.
    __device__ int64 in(int layer, int down = 0, int across = 0) const {
        const int y = min(max(pixel.row + down * step, 0), height - 1);
        const int x = min(max(pixel.column + across * step, 0), width - 1);
        return ((layer * (int64)n_frames + pixel.frame) * height + y) * width + x;
    }
};
#define APPEARANCE_PARAMETERS int n_frames, int width, int height, int step
#define OWN_SPOT Spot{n_frames, width, height, step, place_of(thread_number(), height, width)}
