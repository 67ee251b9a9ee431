// The constants of gpuforest/backends/unet.py, which explains them.
#pragma once
#include "bodies.cuh"

constexpr int CROP_CELLS = 64;
constexpr int CELL_BITS = 12;
constexpr int NEAREST_MM = 256;
constexpr float FARTHEST_M = 1.5f;
constexpr float RELIEF_M = 0.25f;

constexpr int RELIEF = 3;
constexpr int HAS_READING = 4;
constexpr int IS_OUTSIDE = 5;
constexpr int IS_OWN = 6;
constexpr int IS_OTHERS = 7;
constexpr int N_CHANNELS = 8;

constexpr int PATCH_SIDE = 5;
constexpr int PATCH_MM = 100;
constexpr int N_OWN_FEATURES = 32;
