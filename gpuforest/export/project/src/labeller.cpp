#include "labeller.h"

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <utility>

namespace gpuforest {
namespace {

constexpr int BAND_PIXELS = 12000;  // larger bands make larger groups, until they outgrow the second-level cache

// Scores become evidence, which is in proportion to the probabilities.
void apply_softmax(const Model& model, int* scores, int count) {
    const int best = *std::max_element(scores, scores + count);
    for (int k = 0; k < count; ++k) scores[k] = model.softmax_table[softmax_gap(best, scores[k])];
}

// The best of a cascade's common classes, and how far it leads all else. The last score is the other classes'.
struct Lead {
    int winner;
    int64 margin;
};

Lead lead_of(const int* scores, int n_common) {
    int winner = 0;
    int second = scores[n_common];
    for (int k = 1; k < n_common; ++k) {
        second = max(second, min(scores[winner], scores[k]));
        winner = scores[k] > scores[winner] ? k : winner;
    }
    return {winner, (int64)scores[winner] - second};
}

}  // namespace

Labeller::Labeller(std::shared_ptr<const Model> model, const gpuforest_camera& camera, int threads)
    : model_(std::move(model)),
      focal_px_(model_->needs_depth ? camera.focal_px : FLAT_FOCAL_PX),
      integer_unit_(unit_of(camera.depth_unit_m, 0.001)),
      float_unit_(unit_of(camera.depth_unit_m, 1)),
      cells_(cells_of(camera.width, camera.height, model_->is_refined ? model_->stride_px.at(focal_px_) : 1)),
      band_rows_(std::clamp(BAND_PIXELS / cells_.n_columns, 1, (cells_.n_rows + threads - 1) / threads)),
      workers_(threads),
      planes_(*model_, camera.width, camera.height, focal_px_, workers_),
      converted_(camera.width * camera.height, FLAT_DEPTH) {
    if (model_->is_refined) refiner_.emplace(*model_, cells_, focal_px_, workers_);
    const int n_pixels = band_rows_ * cells_.n_columns;
    const int n_votes = n_pixels * max(model_->trees.padded_outputs(), model_->first_trees.padded_outputs());
    const std::vector<int> by_slot(n_pixels);
    for (int thread = 0; thread < threads; ++thread) {
        scratches_.push_back({Walker(n_pixels), std::vector<Walking>(n_pixels), by_slot, by_slot, std::vector<int>(n_votes), 0});
    }
}

// As in Python, the scale is rounded to twelve digits, so that 0.2 mm to 1 mm has no stray digit to tip a tie.
Labeller::Unit Labeller::unit_of(double given_m, double default_m) const {
    const double metres = given_m != 0 ? given_m : default_m;
    char digits[32];
    std::snprintf(digits, sizeof(digits), "%.12g", metres / model_->resolution_m);
    return {metres, std::strtod(digits, nullptr)};
}

const uint16_t* Labeller::depth_of(const gpuforest_frame& frame) {
    if (!model_->needs_depth) return converted_.data();
    if (!frame.depth) return convert(frame.float_depth, float_unit_);
    return integer_unit_.scale == 1 ? frame.depth : convert(frame.depth, integer_unit_);
}

template <class Stored> const uint16_t* Labeller::convert(const Stored* depth, Unit unit) {
    workers_.by_rows(cells_.height, [this, depth, unit](Band band) {
        Out<uint16_t> out = converted_.data();
        const int end = band.bottom * cells_.width;
        int balance = 0;
        for (int at = band.top * cells_.width; at < end; ++at) {
            const Converted own = to_units(depth[at], unit.scale);
            out[at] = own.depth;
            balance += own.balance;
        }
        scratches_[band.thread].balance += balance;
    });
    int64 balance = 0;
    for (Scratch& scratch : scratches_) balance += std::exchange(scratch.balance, 0);
    if (balance >= 0) return converted_.data();
    char message[200];
    std::snprintf(
        message, sizeof(message), "read in units of %g mm, most readings lie outside the model's range of %g to %g m; check the unit",
        1000 * unit.metres, model_->resolution_m, (FAR - 1) * model_->resolution_m
    );
    throw std::runtime_error(message);
}

void Labeller::label(const gpuforest_frame& frame, const Pictures& pictures, uint8_t* labels, float* confidence) {
    const uint16_t* depth = depth_of(frame);
    const Job job = {depth, planes_.make(depth, pictures), labels, confidence};
    workers_.by_rows(cells_.n_rows, band_rows_, [&](Band band) { label_band(job, band); });
    if (refiner_) refiner_->finish(depth, labels, confidence);
}

void Labeller::label_band(const Job& job, Band band) {
    Scratch& scratch = scratches_[band.thread];
    const Trees& trees = model_->trees;
    int count = list_pixels(job, band, scratch);
    if (model_->is_cascade()) count = settle_early(job, count, scratch);
    walk(trees, job, count, scratch);
    for (int slot = 0; slot < count; ++slot) {
        int* votes = &scratch.votes[slot * trees.padded_outputs()];
        if (trees.is_scored && needs_evidence(job)) apply_softmax(*model_, votes, trees.n_outputs);
        answer(job, scratch.cells[slot], scratch.readings[slot], votes);
    }
}

// Gives a slot to each cell's pixel, and leaves the empty cells blank. Returns how many slots there are.
int Labeller::list_pixels(const Job& job, Band band, Scratch& scratch) {
    const Cells cells = cells_;
    int count = 0;
    for (int row = band.top; row < band.bottom; ++row) {
        for (int column = 0; column < cells.n_columns; ++column) {
            const int cell = row * cells.n_columns + column;
            const int pick = cells.side > 1 ? pick_pixel(cells, job.depth, {0, row, column}) : is_reading(job.depth[cell]) ? cell : -1;
            if (pick >= 0) {
                const int y = cells.side > 1 ? pick / cells.width : row;
                scratch.pixels[count] = Walking::at(pick - y * cells.width, y, 0, 0);
                scratch.cells[count] = cell;
                scratch.readings[count++] = job.depth[pick];
            } else if (refiner_) {
                refiner_->clear_cell(cell);
            } else {
                job.labels[cell] = NO_LABEL;
                if (job.confidence) job.confidence[cell] = 0;
            }
        }
    }
    return count;
}

// Leaves each slot's votes in the scratch.
void Labeller::walk(const Trees& trees, const Job& job, int count, Scratch& scratch) const {
    const int span = span_of(trees.reach, focal_px_);
    for (int slot = 0; slot < count; ++slot) {
        Walking& pixel = scratch.pixels[slot];
        pixel = Walking::at(pixel.x(), pixel.y(), probe_radius(span, scratch.readings[slot]), slot);
    }
    std::fill_n(scratch.votes.data(), count * trees.padded_outputs(), 0);
    scratch.walker.add_votes(trees, job.planes, scratch.pixels.data(), count, scratch.votes.data());
}

// Answers for the pixels that a cascade's first trees are sure of. The others take the first slots, and are counted.
int Labeller::settle_early(const Job& job, int count, Scratch& scratch) {
    const Model& model = *model_;
    const int n_common = (int)model.common_classes.size();
    walk(model.first_trees, job, count, scratch);
    int n_unsettled = 0;
    for (int slot = 0; slot < count; ++slot) {
        int* scores = &scratch.votes[slot * model.first_trees.padded_outputs()];
        const Lead lead = lead_of(scores, n_common);
        if (lead.margin <= model.bar) {
            scratch.pixels[n_unsettled] = scratch.pixels[slot];
            scratch.cells[n_unsettled] = scratch.cells[slot];
            scratch.readings[n_unsettled++] = scratch.readings[slot];
        } else if (needs_evidence(job)) {
            int evidence[NO_LABEL];  // the classes that are not common share theirs equally
            apply_softmax(model, scores, n_common + 1);
            std::fill_n(evidence, model.n_classes(), max(scores[n_common] / max(model.n_classes() - n_common, 1), 1));
            for (int k = 0; k < n_common; ++k) evidence[model.common_classes[k]] = scores[k];
            answer(job, scratch.cells[slot], scratch.readings[slot], evidence);
        } else {
            job.labels[scratch.cells[slot]] = model.class_values[model.common_classes[lead.winner]];
        }
    }
    return n_unsettled;
}

// Unless the job `needs_evidence`, scores will do.
void Labeller::answer(const Job& job, int cell, int reading, const int* evidence) {
    if (refiner_) return refiner_->start_cell(cell, reading, evidence);
    const int n_classes = model_->n_classes();
    const int winner = first_largest(evidence, n_classes);
    job.labels[cell] = model_->class_values[winner];
    if (!job.confidence) return;
    int64 total = 0;
    for (int k = 0; k < n_classes; ++k) total += evidence[k];
    job.confidence[cell] = share_of(evidence[winner], total);
}

}  // namespace gpuforest
