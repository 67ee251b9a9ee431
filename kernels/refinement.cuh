// The constants of gpuforest/backends/refinement.py. gpuforest/backends/reference/refinement.py has the method.
#pragma once
#include "cells.cuh"

constexpr int CELL_CERTAIN = 65535;
constexpr int MOST_CELLS = 1023;
constexpr int NOISE_SHIFT = 6;
constexpr int SHARE_BITS = 10;
constexpr int FRACTION_STEPS = 8;

// A cell's depth, or 0 if it is empty, and how many cells its last pass reaches.
struct Cell { unsigned short depth, farthest; };
