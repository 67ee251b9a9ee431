// The planes of a colour or infrared image, in the two rounds of box means that kernels/appearance.cuh describes.
#pragma once
#include <cstdint>
#include <vector>

#include "model.h"
#include "workers.h"

namespace gpuforest {

// A camera's pixels, row after row with no gaps.
struct Picture {
    const uint8_t* bytes;
    int n_components, component_bytes;
    int red, green, blue;  // their places among the components
};

class Appearance {
public:
    // Its planes are numbered as `appearance_value` takes them. Only the means that they need are made.
    Appearance(const Looks& looks, int width, int height, int step_px, Workers& workers);

    // `depth` and each plane from `out` on have rows of `pitch` values. `depth` is FAR where there is no reading.
    void fill(const Picture& picture, const uint16_t* depth, uint16_t* out, int pitch, int plane_size);

private:
    // Bit k of each mask says whether layer k is needed.
    struct Round {
        unsigned needed_images = 0;
        unsigned needed_means = 0;
        std::vector<uint16_t> means;
    };

    uint16_t* row_of(std::vector<uint16_t>& layers, int layer, int y) { return &layers[((size_t)layer * height_ + y) * width_]; }
    Layers around(const Round& round, int x, int y) const { return {{1, width_, height_, step_px_, {0, y, x}}, round.means.data()}; }

    void split(const Picture& picture, Band band);
    void find_changes(Band band);
    void average(Round& round, bool is_second);
    void mean_across(int image, int radius, Band band);
    void mean_down(int radius, uint16_t* out, Band band);

    const std::vector<uint8_t>& planes_;
    const std::vector<uint16_t>& stretch_;
    Workers& workers_;
    int width_, height_, step_px_;
    Round first_;
    Round second_;
    std::vector<uint16_t> images_;  // of the round in hand
    std::vector<uint16_t> across_;  // one image's means along its rows
    std::vector<std::vector<int>> sums_;  // for each thread
};

}  // namespace gpuforest
