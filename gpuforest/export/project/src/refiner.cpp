#include "refiner.h"

#include <algorithm>

namespace gpuforest {
namespace {

constexpr int LANES = 8;

// The noise, and a slope of two across a cell.
int surface_share(int stride, double focal_px) {
    const int noise = 1 << (SHARE_BITS - NOISE_SHIFT);
    return min(noise + (int)rint((2 << SHARE_BITS) * stride / focal_px), 1 << SHARE_BITS);
}

template <int COUNT> void mix(In<uint16_t> own, In<uint16_t> before, In<uint16_t> after, Out<uint16_t> out) {
    for (int k = 0; k < COUNT; ++k) out[k] = mixed_evidence(own[k], before[k], after[k]);
}

// In whole vectors if the classes fill one. The last may overlap the one before.
void mix_classes(const uint16_t* own, const uint16_t* before, const uint16_t* after, int n_classes, uint16_t* out) {
    if (n_classes < LANES) {
        for (int k = 0; k < min(n_classes, LANES - 1); ++k) mix<1>(own + k, before + k, after + k, out + k);
        return;
    }
    for (int first = 0; first < n_classes; first += LANES) {
        const int k = min(first, n_classes - LANES);
        mix<LANES>(own + k, before + k, after + k, out + k);
    }
}

}  // namespace

Refiner::Refiner(const Model& model, const Cells& cells, double focal_px, Workers& workers)
    : model_(model),
      workers_(workers),
      cells_(cells),
      span_(span_of(model.smoothing_radius, focal_px)),
      share_(surface_share(cells.side, focal_px)),
      records_(cells.n_rows * cells.n_columns),
      evidence_(records_.size() * model.n_classes()),
      spare_(evidence_.size()),
      winners_(records_.size()) {
    for (int x = 0; x < cells.width; ++x) columns_.push_back(between_cells(x, cells.side, cells.n_columns));
}

void Refiner::finish(const uint16_t* depth, uint8_t* labels, float* confidence) {
    int farthest = 0;
    for (const Cell& cell : records_) farthest |= cell.farthest;
    for (int shift = N_PASSES - 1; shift >= 0; --shift) {
        if (farthest >> shift == 0) continue;  // each cell would be mixed with itself
        workers_.by_rows(cells_.n_rows, [&](Band band) { smooth<false>(evidence_.data(), spare_.data(), shift, band); });
        workers_.by_rows(cells_.n_rows, [&](Band band) { smooth<true>(spare_.data(), evidence_.data(), shift, band); });
    }
    if (!confidence) workers_.by_rows(cells_.n_rows, [&](Band band) { find_winners(band); });
    workers_.by_rows(cells_.height, [&](Band band) { enlarge(depth, labels, confidence, band); });
}

template <bool IS_DOWN> void Refiner::smooth(In<uint16_t> evidence, Out<uint16_t> smoothed, int shift, Band band) const {
    const Cells cells = cells_;
    const int n_classes = model_.n_classes();
    const int length = model_.smoothing_radius >> shift;
    In<Cell> records = records_.data();
    for (int row = band.top; row < band.bottom; ++row) {
        for (int column = 0; column < cells.n_columns; ++column) {
            const int64 cell = cells.cell_at(0, row, column);
            if (records[cell].depth == 0) continue;
            const Partners partners = partners_of(cells, records, {0, row, column}, IS_DOWN, shift, length);
            auto evidence_of = [&](int away) { return evidence + (cell + away) * n_classes; };
            mix_classes(evidence_of(0), evidence_of(partners.before), evidence_of(partners.after), n_classes, smoothed + cell * n_classes);
        }
    }
}

void Refiner::find_winners(Band band) {
    const int n_classes = model_.n_classes();
    const int end = band.bottom * cells_.n_columns;
    for (int cell = band.top * cells_.n_columns; cell < end; ++cell) {
        const uint16_t* own = &evidence_[(size_t)cell * n_classes];
        winners_[cell] = records_[cell].depth ? model_.class_values[first_largest(own, n_classes)] : NO_LABEL;
    }
}

void Refiner::enlarge(In<uint16_t> depth, Out<uint8_t> labels, Out<float> confidence, Band band) const {
    const Cells cells = cells_;
    In<Between> columns = columns_.data();
    for (int y = band.top; y < band.bottom; ++y) {
        const Between down = between_cells(y, cells.side, cells.n_rows);
        In<uint8_t> above = &winners_[cells.cell_at(0, down.before, 0)];
        In<uint8_t> below = &winners_[cells.cell_at(0, down.after, 0)];
        for (int x = 0; x < cells.width; ++x) {
            const int at = y * cells.width + x;
            if (!is_reading(depth[at])) {
                labels[at] = NO_LABEL;
                if (confidence) confidence[at] = 0;
                continue;
            }
            const Between across = columns[x];
            const int label = above[across.before];
            if (!confidence && label == above[across.after] && label == below[across.before] && label == below[across.after]) {
                labels[at] = label;  // where the cells agree, so does any sum of them
                continue;
            }
            const Corners corners = corners_of(cells, records_.data(), 0, down, across, depth[at], share_);
            const Verdict verdict = verdict_of(corners, evidence_.data(), model_.n_classes());
            labels[at] = model_.class_values[verdict.winner];
            if (confidence) confidence[at] = share_of(verdict.best, verdict.total);
        }
    }
}

}  // namespace gpuforest
