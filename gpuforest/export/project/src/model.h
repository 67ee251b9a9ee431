// A model as `gpuforest export` writes it. gpuforest/export/model_file.py describes the file.
#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "arithmetic.h"

namespace gpuforest {

constexpr int VALUES_STEP = 8;  // a leaf's values are padded to a multiple of this, with the lowest there is

// With these, which a model of pictures alone is given, a unit of depth is as long as a pixel is wide.
constexpr uint16_t FLAT_DEPTH = 256;
constexpr double FLAT_FOCAL_PX = 256;

// A whole number that grows with the focal length: it is 1, and one more from each of these on.
struct Steps {
    std::vector<double> focals_px;

    int at(double focal_px) const {
        int value = 1;
        for (const double step : focals_px) value += focal_px >= step;
        return value;
    }
};

// Trees one after another. A leaf's `threshold` is its row of `values`.
struct Trees {
    int reach = 0;  // what a whole offset measures, in depth units
    int n_outputs = 0;
    bool is_scored = false;  // the values are scores for a softmax, and not probabilities
    std::vector<int> roots;
    std::vector<Node> nodes;
    std::vector<short> values;

    int padded_outputs() const { return rounded_up(n_outputs, VALUES_STEP); }
};

// What a model takes from a colour or an infrared image.
struct Looks {
    bool is_needed = false;
    std::vector<uint8_t> planes;  // those that the trees read
    std::vector<uint16_t> stretch = {};  // what each 16-bit number becomes; empty if they fill their range
};

struct Model {
    double resolution_m = 0;  // the unit of depths and lengths
    std::vector<uint8_t> class_values;
    std::vector<std::string> class_names;
    bool needs_depth = true;  // if not, every pixel is taken to lie at FLAT_DEPTH
    std::vector<uint8_t> shape_planes;  // those that the trees read. Depth's come first, and the images' follow.
    Steps shape_cell_px;
    Looks colour;
    Looks infrared;
    Steps box_step_px;
    bool is_refined = false;
    int smoothing_radius = 0;
    std::vector<float> class_weights;  // that refinement multiplies the probabilities by
    Steps stride_px;
    std::vector<int> softmax_table;
    Trees trees;

    // A cascade's first trees score its common classes, and then all others as one. They settle a pixel if
    // a common class leads by more than the bar.
    std::vector<uint8_t> common_classes;
    int bar = 0;
    Trees first_trees;

    int n_classes() const { return (int)class_values.size(); }
    int n_planes() const { return 1 + (int)(shape_planes.size() + colour.planes.size() + infrared.planes.size()); }
    bool is_cascade() const { return !common_classes.empty(); }
};

// Checks the checksum, and every number that is used as an index or a divisor. Throws std::runtime_error.
Model read_model(const std::string& path);

}  // namespace gpuforest
