#include "walker.h"

#include <algorithm>
#include <cstring>

namespace gpuforest {
namespace {

constexpr int LANES = 8;  // loops run on to a multiple of this, over stale pixels, so that they have no slow end
constexpr int SMALLEST_GROUP = 8;
constexpr int BLOCK = 256;  // pixels whose probes are placed before any is read

// Where a probe lands in its plane. Off the frame, that is the extra row or column.
int probe_place(const PlanesView& planes, Walking pixel, int offset_x, int offset_y) {
    const int x = min<unsigned>(landing(pixel.x(), offset_x, pixel.radius()), planes.width);
    const int y = min<unsigned>(landing(pixel.y(), offset_y, pixel.radius()), planes.height);
    return y * planes.pitch() + x;
}

void add_values(In<short> values, int width, Out<int> votes) {
    for (int first = 0; first < width; first += VALUES_STEP, values += VALUES_STEP, votes += VALUES_STEP) {
        for (int k = 0; k < VALUES_STEP; ++k) votes[k] += values[k];
    }
}

}  // namespace

// One call of `add_votes`. A response is not saturated here, as no threshold lies beyond where it would be.
struct Walker::Walk {
    Walker& memory;
    const Trees& trees;
    const PlanesView planes;
    int* votes;
    int n_stragglers = 0;

    // Those who go left fill `out` from its start, and the others from its end. Returns how many go left.
    template <bool IS_VALUE_FEATURE>
    int split(Probes probes, int threshold, In<Walking> group, int count, Out<Walking> out) const {
        In<uint16_t> plane = planes.values + probes.plane * planes.plane_size();
        ptrdiff_t n_right = 0;
        for (int first = 0; first < count; first += BLOCK) {
            const int size = min(BLOCK, count - first);
            In<Walking> block = group + first;
            unsigned at_u[BLOCK];
            unsigned at_v[BLOCK];
            for (int i = 0; i < rounded_up(size, LANES); ++i) {
                at_u[i] = probe_place(planes, block[i], probes.ux, probes.uy);
                if (!IS_VALUE_FEATURE) at_v[i] = probe_place(planes, block[i], probes.vx, probes.vy);
            }
            for (ptrdiff_t i = 0; i < size; ++i) {
                const Walking pixel = block[i];
                const bool goes_right = plane[at_u[i]] - (IS_VALUE_FEATURE ? PLANE_ZERO : plane[at_v[i]]) > threshold;
                out[first + i - n_right] = pixel;  // writing to both places saves a branch that no processor can predict
                out[count - 1 - n_right] = pixel;
                n_right += goes_right;
            }
        }
        return count - (int)n_right;
    }

    // Takes every pixel to a leaf or to the stragglers.
    void walk_groups(int root, const Walking* pixels, int count) {
        const int width = trees.padded_outputs();
        Group* waiting = memory.waiting_.data();
        int n_waiting = 0;
        auto arrive = [&](Group group, const Walking* own) {
            const Node& node = trees.nodes[group.node];
            if (node.child == 0) {
                const short* values = &trees.values[(size_t)node.threshold * width];
                for (int i = 0; i < group.count; ++i) add_values(values, width, votes + own[i].slot() * width);
            } else if (group.count < SMALLEST_GROUP) {
                std::memcpy(&memory.stragglers_[n_stragglers], own, SMALLEST_GROUP * sizeof(Walking));
                std::fill_n(&memory.straggler_nodes_[n_stragglers], SMALLEST_GROUP, group.node);
                n_stragglers += group.count;
            } else {
                waiting[n_waiting++] = group;
            }
        };
        std::copy_n(pixels, count, memory.buffers_[0].data());
        arrive({root, 0, 0, count}, memory.buffers_[0].data());
        while (n_waiting) {
            const Group group = waiting[--n_waiting];
            const Node node = trees.nodes[group.node];
            const Feature feature = node.feature;
            const Probes probes = probes_of(feature.ux, feature.uy, feature.vx, feature.vy, planes.n_planes);
            const Walking* own = &memory.buffers_[group.buffer][group.start];
            Walking* out = &memory.buffers_[!group.buffer][group.start];
            const int n_left = probes.is_value ? split<true>(probes, node.threshold, own, group.count, out)
                                               : split<false>(probes, node.threshold, own, group.count, out);
            if (n_left > 0) arrive({node.child, !group.buffer, group.start, n_left}, out);
            if (n_left < group.count) {
                arrive({node.child + 1, !group.buffer, group.start + n_left, group.count - n_left}, out + n_left);
            }
        }
    }

    // Moves each straggler down one level, and gives those that reach a leaf its votes.
    void step_stragglers() {
        In<Node> nodes = trees.nodes.data();
        Walking* pixels = memory.stragglers_.data();
        int* numbers = memory.straggler_nodes_.data();
        Out<uint16_t> arrived_slots = memory.arrived_slots_.data();
        Out<int> arrived_rows = memory.arrived_rows_.data();
        const int count = n_stragglers;
        ptrdiff_t n_kept = 0;
        for (int first = 0; first < count; first += BLOCK) {
            const int size = min(BLOCK, count - first);
            int offsets[2 * BLOCK];  // two of a feature's four to a word
            unsigned at_u[BLOCK];
            unsigned at_v[BLOCK];
            for (int i = 0; i < size; ++i) std::memcpy(&offsets[2 * i], &nodes[numbers[first + i]].feature, sizeof(Feature));
            for (int i = 0; i < size; ++i) {
                const int u = offsets[2 * i];
                const int v = offsets[2 * i + 1];
                const Probes probes = probes_of((short)u, u >> 16, (short)v, v >> 16, planes.n_planes);
                const int start = probes.plane * planes.plane_size();
                const int second = start + probe_place(planes, pixels[first + i], probes.vx, probes.vy);
                at_u[i] = start + probe_place(planes, pixels[first + i], probes.ux, probes.uy);
                at_v[i] = probes.is_value ? planes.zero_at() : second;
            }
            for (ptrdiff_t i = 0; i < size; ++i) {
                const Walking pixel = pixels[first + i];
                const Node& node = nodes[numbers[first + i]];
                const int child = node.child + (planes.values[at_u[i]] - planes.values[at_v[i]] > node.threshold);
                arrived_slots[first + i - n_kept] = pixel.slot();
                arrived_rows[first + i - n_kept] = nodes[child].threshold;
                pixels[n_kept] = pixel;
                numbers[n_kept] = child;
                n_kept += nodes[child].child != 0;
            }
        }
        const int width = trees.padded_outputs();
        for (int i = 0; i < count - n_kept; ++i) {
            add_values(&trees.values[(size_t)arrived_rows[i] * width], width, votes + arrived_slots[i] * width);
        }
        n_stragglers = (int)n_kept;
    }
};

Walker::Walker(int most_pixels)
    : waiting_(most_pixels / SMALLEST_GROUP + 1),
      stragglers_(most_pixels + SMALLEST_GROUP),
      straggler_nodes_(most_pixels + SMALLEST_GROUP),
      arrived_slots_(most_pixels),
      arrived_rows_(most_pixels) {
    for (std::vector<Walking>& buffer : buffers_) buffer.resize(most_pixels + max(LANES, SMALLEST_GROUP));
}

void Walker::add_votes(const Trees& trees, const PlanesView& planes, const Walking* pixels, int count, int* votes) {
    if (count == 0) return;
    with_best_instructions([&] {
        Walk walk = {*this, trees, planes, votes};
        for (const int root : trees.roots) {
            walk.walk_groups(root, pixels, count);
            while (walk.n_stragglers) walk.step_stragglers();
        }
    });
}

}  // namespace gpuforest
