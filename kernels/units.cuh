// A reading as a camera gave it, turned into a model's whole units.
#pragma once
#include "layout.cuh"

constexpr double LARGEST_DOUBLE = 1.7976931348623157e308;

// `depth` is 0 for no reading. `balance` is 1 for a reading that fits in 16 bits, and -1 for one that does not.
struct Converted { int depth, balance; };

__device__ inline Converted to_units(double value, double scale) {
    const double units = rint(value * scale);  // a float32 product would round some halves the other way
    const bool is_measured = (value > 0) & (value != FAR) & (units <= LARGEST_DOUBLE);
    const bool fits = is_measured & (units >= 1) & (units < FAR);
    return {(int)(fits ? units : 0), 2 * fits - is_measured};
}
