// How a card holds refinement's evidence: eight classes of a cell to a load, and two to a register.
// An array has the first eight classes of all cells, then the next eight, and so on. Classes past the last are 0.
// An empty cell's evidence is neither written nor read, as it is no other's partner and no pixel's corner.
#pragma once
#include "refinement.cuh"

struct alignas(16) EightClasses {
    unsigned pairs[4];

    __device__ int of(int k) const { return pairs[k / 2] >> k % 2 * 16 & 0xffff; }
};

// `mixed_evidence` of each class. It is the mean, rounded up, of `own` and the others' mean, rounded down,
// and neither of those needs a seventeenth bit.
__device__ inline EightClasses mixed(EightClasses own, EightClasses before, EightClasses after) {
    auto half_difference = [](unsigned a, unsigned b) { return ((a ^ b) & 0xfffefffeu) >> 1; };
    UNROLLED for (int i = 0; i < 4; ++i) {
        const unsigned others = (before.pairs[i] & after.pairs[i]) + half_difference(before.pairs[i], after.pairs[i]);
        own.pairs[i] = (own.pairs[i] | others) - half_difference(own.pairs[i], others);
    }
    return own;
}
