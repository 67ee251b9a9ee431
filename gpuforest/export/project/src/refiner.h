// Refinement: the probabilities of one pixel in each cell, smoothed within surfaces and spread to every pixel.
#pragma once
#include <cstdint>
#include <vector>

#include "model.h"
#include "workers.h"

namespace gpuforest {

class Refiner {
public:
    Refiner(const Model& model, const Cells& cells, double focal_px, Workers& workers);

    // Every cell of a frame is either started, with its pixel's reading and evidence, or cleared.
    void clear_cell(int cell) { records_[cell] = {}; }

    void start_cell(int cell, int reading, In<int> evidence) {
        const int n_classes = model_.n_classes();
        Out<uint16_t> out = &evidence_[(size_t)cell * n_classes];
        int64 total = 0;
        for (int k = 0; k < n_classes; ++k) total += evidence[k];
        In<float> weights = model_.class_weights.data();
        for (int k = 0; k < n_classes; ++k) out[k] = cell_evidence(probability_of(evidence[k], total) * weights[k]);
        records_[cell] = cell_record(reading, cells_.side, span_);
    }

    // `confidence` may be null.
    void finish(const uint16_t* depth, uint8_t* labels, float* confidence);

private:
    template <bool IS_DOWN> void smooth(In<uint16_t> evidence, Out<uint16_t> smoothed, int shift, Band band) const;
    void find_winners(Band band);
    void enlarge(In<uint16_t> depth, Out<uint8_t> labels, Out<float> confidence, Band band) const;

    const Model& model_;
    Workers& workers_;
    Cells cells_;
    int span_;  // the smoothing's radius times the focal length
    int share_;  // of its depth, by which a pixel may differ from a cell on its surface, in steps of 2 ^ -SHARE_BITS
    std::vector<Cell> records_;
    std::vector<uint16_t> evidence_;  // an empty cell's is stale, and never has a weight
    std::vector<uint16_t> spare_;
    std::vector<uint8_t> winners_;  // each cell's label
    std::vector<Between> columns_;
};

}  // namespace gpuforest
