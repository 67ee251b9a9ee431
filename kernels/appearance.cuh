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
constexpr int N_APPEARANCE_PLANES = 10;

// From components of 15 bits. MIDDLE goes in before the division, so that it rounds down for either sign.
__device__ inline int first_image(int image, int red, int green, int blue) {
    if (image == BRIGHTNESS) return (red + green + green + blue) >> 2;
    const int own = image == RED_SHARE ? red : blue;
    const int both = own + green + DARK;
    return (unsigned)((own - green) * HUE_SCALE + MIDDLE * both) / (unsigned)both;
}

// `first(mean, down, across)` reads a FirstMean so many steps from the pixel.
template <class First> __device__ inline int second_image(int image, const First& first) {
    switch (image) {
        case FINE_BRIGHTNESS: return first(MEAN_1, 0, 0);
        case CHANGE_ACROSS: return abs(first(MEAN_1, 0, 1) - first(MEAN_1, 0, -1));
        case CHANGE_DOWN: return abs(first(MEAN_1, 1, 0) - first(MEAN_1, -1, 0));
        default: return abs(first(MEAN_2, 0, 0) - first(MEAN_5, 0, 0));
    }
}

// Planes are numbered as in COLOUR_PLANES. `second` reads a SecondMean.
template <class First, class Second> __device__ inline int appearance_value(int plane, const First& first, const Second& second) {
    auto sides = [&](int down, int across) { return second(SMOOTH, down, across) + second(SMOOTH, -down, -across); };
    switch (plane) {
        case 0: return first(MEAN_1, 0, 0);
        case 1: return first(MEAN_3, 0, 0);
        case 2: return first(MEAN_8, 0, 0);
        case 3: return ((first(MEAN_2, 0, 0) - first(MEAN_20, 0, 0)) >> 1) + MIDDLE;
        case 4: return second(EDGES_ACROSS, 0, 0);
        case 5: return second(EDGES_DOWN, 0, 0);
        case 6: return second(TEXTURE, 0, 0);
        case 7: return ((max(max(sides(0, 4), sides(4, 0)), max(sides(3, 3), sides(3, -3))) - sides(0, 0)) >> 2) + MIDDLE;
        case 8: return first(REDNESS, 0, 0);
        default: return first(BLUENESS, 0, 0);
    }
}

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
        const int y = down ? min(max(pixel.row + down * step, 0), height - 1) : pixel.row;
        const int x = across ? min(max(pixel.column + across * step, 0), width - 1) : pixel.column;
        return ((layer * (int64)n_frames + pixel.frame) * height + y) * width + x;
    }
};

// One pixel's view of an array of layers.
struct Layers {
    Spot spot;
    const unsigned short* values;

    __device__ int operator()(int layer, int down, int across) const { return values[spot.in(layer, down, across)]; }
};
#define APPEARANCE_PARAMETERS int n_frames, int width, int height, int step
#define OWN_SPOT Spot{n_frames, width, height, step, place_of(thread_number(), height, width)}
