// From one camera's frames to their labels: units, planes, trees and refinement.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "gpuforest.h"
#include "model.h"
#include "planes.h"
#include "refiner.h"
#include "walker.h"
#include "workers.h"

namespace gpuforest {

class Labeller {
public:
    // The camera and the number of threads must be in range.
    Labeller(std::shared_ptr<const Model> model, const gpuforest_camera& camera, int threads);

    const Model& model() const { return *model_; }

    // `confidence` may be null. Throws std::runtime_error if the depth seems to be in another unit.
    void label(const gpuforest_frame& frame, const Pictures& pictures, uint8_t* labels, float* confidence);

private:
    // A count of the camera's depth, in metres and in the model's units.
    struct Unit { double metres, scale; };

    // One frame on its way through.
    struct Job {
        const uint16_t* depth;  // in the model's units
        PlanesView planes;
        uint8_t* labels;
        float* confidence;
    };

    // One thread's memory for a band. Slots number the band's pixels that the trees are to label.
    struct Scratch {
        Walker walker;
        std::vector<Walking> pixels;
        std::vector<int> cells;  // by slot
        std::vector<int> readings;  // by slot
        std::vector<int> votes;  // a row for each slot
        int64 balance;  // the readings that fit in the model's units, less those that do not
    };

    Unit unit_of(double given_m, double default_m) const;
    template <class Stored> const uint16_t* convert(const Stored* depth, Unit unit);
    const uint16_t* depth_of(const gpuforest_frame& frame);
    int list_pixels(const Job& job, Band band, Scratch& scratch);
    void walk(const Trees& trees, const Job& job, int count, Scratch& scratch) const;
    int settle_early(const Job& job, int count, Scratch& scratch);
    void label_band(const Job& job, Band band);
    bool needs_evidence(const Job& job) const { return refiner_ || job.confidence; }
    void answer(const Job& job, int cell, int reading, const int* evidence);

    std::shared_ptr<const Model> model_;
    double focal_px_;
    Unit integer_unit_;
    Unit float_unit_;
    Cells cells_;  // the trees label one pixel of each
    int band_rows_;
    Workers workers_;
    Planes planes_;
    std::optional<Refiner> refiner_;
    std::vector<uint16_t> converted_;
    std::vector<Scratch> scratches_;
};

}  // namespace gpuforest
