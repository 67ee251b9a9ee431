// Walking trees. Pixels go down in groups, so that a node is read once for all who reach it, and where their
// probes land is worked out in vector code. Near the leaves a group is too small for that. Its pixels become
// stragglers, which finish together, each at its own node.
#pragma once
#include <cstdint>
#include <vector>

#include "model.h"
#include "planes.h"

namespace gpuforest {

// A pixel on its way down. Vector code unpacks two words more quickly than four halves.
struct alignas(8) Walking {
    uint32_t xy, radius_and_slot;

    static Walking at(unsigned x, unsigned y, unsigned radius, unsigned slot) { return {x | y << 16, radius | slot << 16}; }
    int x() const { return xy & 0xFFFF; }
    int y() const { return xy >> 16; }
    int radius() const { return radius_and_slot & 0xFFFF; }
    int slot() const { return radius_and_slot >> 16; }  // its row of the votes
};

// One thread's working memory.
class Walker {
public:
    explicit Walker(int most_pixels);

    // Adds the values of each pixel's leaves to its slot's row of `votes`, which has `padded_outputs()` columns.
    void add_votes(const Trees& trees, const PlanesView& planes, const Walking* pixels, int count, int* votes);

private:
    // Pixels that are at one node. They lie from `start` on in one of the two buffers, and split into the other.
    struct Group { int node, buffer, start, count; };
    struct Walk;

    std::vector<Walking> buffers_[2];
    std::vector<Group> waiting_;
    std::vector<Walking> stragglers_;
    std::vector<int> straggler_nodes_;
    std::vector<uint16_t> arrived_slots_;
    std::vector<int> arrived_rows_;
};

}  // namespace gpuforest
