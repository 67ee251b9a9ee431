#include "planes.h"

#include <algorithm>

namespace gpuforest {
namespace {

constexpr int MARGIN = TAPS * WIDE_SPACING;
constexpr int STRIP = 16;  // cells that are fitted at once

enum LatticeRow { POINT_X, POINT_Y, POINT_Z, TANGENT_X, TANGENT_Y, TANGENT_Z, TANGENT_OFFSET, N_LATTICE_ROWS };

// One row of one plane. `fields` holds each Field of each pixel's cell, in rows of `width`.
template <int PLANE>
void write_line(In<uint16_t> depth, In<float> fields, int width, int y, Optics optics, Scene scene, Out<uint16_t> out) {
    for (int x = 0; x < width; ++x) {
        auto field = [&](int which) { return fields[which * width + x]; };
        const Plane tangent = {{field(NORMAL_X), field(NORMAL_Y), field(NORMAL_Z)}, field(OFFSET)};
        const Vector point = optics.point(x, y, 1, (float)depth[x]);
        out[x] = in_plane(shape_value(PLANE, {field(FINE_X), field(FINE_Y), tangent}, scene, point), depth[x]);
    }
}

// Chooses the plane outside the loop over the pixels.
template <int PLANE = 0, class... Arguments> void write_line_of(int plane, Arguments... arguments) {
    if (plane == PLANE) return write_line<PLANE>(arguments...);
    if constexpr (PLANE + 1 < N_SHAPE_PLANES) write_line_of<PLANE + 1>(plane, arguments...);
}

}  // namespace

// The team of kernels/scene.cuh, with one member.
class Planes::Team {
public:
    const Cells cells;
    const Optics optics;

    explicit Team(Planes& planes) : cells(planes.cells_), optics(planes.optics_), planes_(planes), lattice_(planes.lattice_[0]) {
        for (int k = 0; k < N_LATTICE; ++k) {
            const Place place = lattice_place(cells, k);
            const Vector point = point_at(place.row, place.column);
            planes.lattice_[POINT_X][k] = point.x;
            planes.lattice_[POINT_Y][k] = point.y;
            planes.lattice_[POINT_Z][k] = point.z;
            for (int i = 0; i < 4; ++i) planes.lattice_[TANGENT_X + i][k] = planes.field(NORMAL_X + i, place.row)[place.column];
        }
    }

    int member() const { return 0; }
    int size() const { return 1; }
    void add_up(int64*) const {}

    Sample sample(int k) const {
        auto own = [&](int row) { return lattice_[row * N_LATTICE + k]; };
        const Place place = lattice_place(cells, k);
        const Plane tangent = {{own(TANGENT_X), own(TANGENT_Y), own(TANGENT_Z)}, own(TANGENT_OFFSET)};
        return {place.column, place.row, {own(POINT_X), own(POINT_Y), own(POINT_Z)}, tangent};
    }

    int elect() const {
        int counts[N_PROPOSALS];
        for (int i = 0; i < N_PROPOSALS; ++i) {
            const Plane plane = proposal(*this, i);
            int count = 0;
            for (int k = 0; k < N_LATTICE; ++k) count += is_inlier(plane, PROPOSAL_SHARE, sample(k));
            counts[i] = count;
        }
        return best_proposal(counts);
    }

    int floor_height(Vector up) const {
        int* heights = planes_.heights_.data();
        int count = 0;
        for (int row = 0; row < cells.n_rows; ++row) {
            for (int column = 0; column < cells.n_columns; ++column) {
                const Vector point = point_at(row, column);
                if (point.z > 0) heights[count++] = whole_height(up, point);
            }
        }
        std::nth_element(heights, heights + count / FLOOR_SHARE, heights + count);
        return count ? heights[count / FLOOR_SHARE] : 0;
    }

private:
    Vector point_at(int row, int column) const { return optics.point(column, row, cells.side, planes_.field(DEPTH, row)[column]); }

    Planes& planes_;
    const float* lattice_;
};

Planes::Planes(const Model& model, int width, int height, double focal_px, Workers& workers)
    : shape_planes_(model.shape_planes),
      first_infrared_(model.n_planes() - (int)model.infrared.planes.size()),
      workers_(workers),
      cells_(cells_of(width, height, model.shape_cell_px.at(focal_px))),
      optics_{(float)(1 / focal_px), (float)(width - 1) / 2, (float)(height - 1) / 2},
      view_{nullptr, width, height, model.n_planes()},
      values_(view_.zero_at() + 1, FAR),
      fields_(shape_planes_.empty() ? 0 : N_FIELDS * cells_.n_rows, rounded_up(cells_.n_columns, STRIP)),
      inverse_(shape_planes_.empty() ? 0 : cells_.n_rows + 2 * MARGIN, rounded_up(cells_.n_columns, STRIP) + 2 * MARGIN),
      spread_(N_FIELDS * workers.count(), width),
      lattice_(N_LATTICE_ROWS, N_LATTICE),
      heights_(shape_planes_.empty() ? 0 : cells_.n_rows * cells_.n_columns),
      colour_(model.colour, width, height, model.box_step_px.at(focal_px), workers),
      infrared_(model.infrared, width, height, model.box_step_px.at(focal_px), workers) {
    values_.back() = PLANE_ZERO;
    view_.values = values_.data();
}

PlanesView Planes::make(const uint16_t* depth, const Pictures& pictures) {
    workers_.by_rows(cells_.n_rows, [&](Band band) {
        copy_depth(depth, band);
        if (!shape_planes_.empty()) average_cells(depth, band);
    });
    colour_.fill(pictures.colour, line(0, 0), line(1 + (int)shape_planes_.size(), 0), view_.pitch(), view_.plane_size());
    infrared_.fill(pictures.infrared, line(0, 0), line(first_infrared_, 0), view_.pitch(), view_.plane_size());
    if (shape_planes_.empty()) return view_;
    workers_.by_rows(cells_.n_rows, [&](Band band) { fit_cells(band); });
    Scene scene;
    with_best_instructions([&] { scene = scene_of(Team(*this)); });
    workers_.by_rows(cells_.n_rows, [&](Band band) { write_shape(scene, band); });
    return view_;
}

void Planes::copy_depth(const uint16_t* depth, Band band) {
    const Cells cells = cells_;
    for (int y = band.top * cells.side; y < min(band.bottom * cells.side, cells.height); ++y) {
        In<uint16_t> readings = depth + y * cells.width;
        Out<uint16_t> out = line(0, y);
        for (int x = 0; x < cells.width; ++x) out[x] = readings[x] == 0 ? FAR : readings[x];
    }
}

void Planes::average_cells(const uint16_t* depth, Band band) {
    const Cells cells = cells_;
    for (int row = band.top; row < band.bottom; ++row) {
        for (int column = 0; column < cells.n_columns; ++column) {
            const Mean mean = average_cell(cells, depth, {0, row, column});
            field(DEPTH, row)[column] = mean.depth;
            inverse_[MARGIN + row][MARGIN + column] = mean.inverse;
        }
    }
}

void Planes::fit_cells(Band band) {
    const Cells cells = cells_;
    const Optics optics = optics_;
    const float* corner = inverse_[MARGIN] + MARGIN;
    const int pitch = (int)(inverse_[1] - inverse_[0]);
    auto inverse_at = [=](int row, int column) { return (corner + (ptrdiff_t)row * pitch)[column]; };
    for (int row = band.top; row < band.bottom; ++row) {
        for (int first = 0; first < cells.n_columns; first += STRIP) {
            const float* depths = field(DEPTH, row) + first;
            if (std::all_of(depths, depths + STRIP, [](float depth) { return depth == 0; })) continue;
            for (const bool is_wide : {false, true}) {
                const int spacing = is_wide ? WIDE_SPACING : 1;
                float fitted[4][STRIP];
                for (int i = 0; i < STRIP; ++i) {
                    const Plane plane = fit_window(inverse_at, optics, cells.side, {0, row, first + i}, depths[i], spacing);
                    fitted[0][i] = plane.normal.x;
                    fitted[1][i] = plane.normal.y;
                    fitted[2][i] = plane.normal.z;
                    fitted[3][i] = plane.offset;
                }
                for (int k = 0; k < (is_wide ? 4 : 2); ++k) {
                    std::copy_n(fitted[k], STRIP, field((is_wide ? NORMAL_X : FINE_X) + k, row) + first);
                }
            }
        }
    }
}

void Planes::write_shape(const Scene& scene, Band band) {
    const Cells cells = cells_;
    float* spread = spread_[N_FIELDS * band.thread];
    for (int row = band.top; row < band.bottom; ++row) {
        for (int which = FINE_X; which < N_FIELDS; ++which) {
            In<float> own = field(which, row);
            for (int within = 0; within < cells.side; ++within) {
                for (int x = within, column = 0; x < cells.width; x += cells.side) spread[which * cells.width + x] = own[column++];
            }
        }
        for (int y = row * cells.side; y < min((row + 1) * cells.side, cells.height); ++y) {
            for (int slot = 1; slot <= (int)shape_planes_.size(); ++slot) {
                write_line_of(shape_planes_[slot - 1], line(0, y), spread, cells.width, y, optics_, scene, line(slot, y));
            }
        }
    }
}

}  // namespace gpuforest
