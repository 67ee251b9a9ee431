// A frame's planes, which probes read: its depth, and then those of shape, colour and infrared that a model uses.
#pragma once
#include <cstdint>
#include <vector>

#include "appearance.h"
#include "model.h"
#include "workers.h"

namespace gpuforest {

// Planes one after another. Each has an extra column and an extra row for probes that leave the frame, and
// holds FAR there and wherever there is no reading. One PLANE_ZERO follows the last plane.
struct PlanesView {
    const uint16_t* values;
    int width, height, n_planes;

    int pitch() const { return width + 1; }
    int plane_size() const { return pitch() * (height + 1); }
    int zero_at() const { return n_planes * plane_size(); }
};

// Those that the model does not need are not read.
struct Pictures { Picture colour, infrared; };

class Planes {
public:
    Planes(const Model& model, int width, int height, double focal_px, Workers& workers);

    // From depth in the model's units.
    PlanesView make(const uint16_t* depth, const Pictures& pictures);

private:
    class Team;

    // Floats in rows of one length, each of which holds one thing, so that loops over them become vector code.
    class Rows {
    public:
        Rows(int n_rows, int length) : length_(length), values_((size_t)n_rows * length) {}
        float* operator[](int row) { return values_.data() + (size_t)row * length_; }

    private:
        int length_;
        std::vector<float> values_;
    };

    float* field(int which, int row) { return fields_[row * N_FIELDS + which]; }
    uint16_t* line(int plane, int y) { return &values_[plane * view_.plane_size() + y * view_.pitch()]; }

    void copy_depth(const uint16_t* depth, Band band);
    void average_cells(const uint16_t* depth, Band band);
    void fit_cells(Band band);
    void write_shape(const Scene& scene, Band band);

    const std::vector<uint8_t>& shape_planes_;
    int first_infrared_;  // its place among the planes
    Workers& workers_;
    Cells cells_;
    Optics optics_;
    PlanesView view_;
    std::vector<uint16_t> values_;
    Rows fields_;  // for each row of cells, a row for each Field
    Rows inverse_;  // the cells' inverse depths, inside a margin of zeros
    Rows spread_;  // for each thread, a row of cells' fields repeated for each pixel
    Rows lattice_;
    std::vector<int> heights_;
    Appearance colour_;
    Appearance infrared_;
};

}  // namespace gpuforest
