#include "appearance.h"

#include <algorithm>
#include <type_traits>

namespace gpuforest {
namespace {

constexpr int N_IMAGES = CONTRAST + 1;  // in the round that has most
constexpr int N_FIRST_MEANS = BLUENESS + 1;
constexpr int N_SECOND_MEANS = TEXTURE + 1;

// Calls `work` with each number below END whose bit is set, as a constant, so that its loops become vector code.
template <int END, int NUMBER = 0, class Work> void for_each_of(unsigned mask, const Work& work) {
    if (mask >> NUMBER & 1) work(std::integral_constant<int, NUMBER>());
    if constexpr (NUMBER + 1 < END) for_each_of<END, NUMBER + 1>(mask, work);
}

// Stands in for layers, to learn which of them a formula reads.
struct Marker {
    unsigned& mask;

    int operator()(int layer, int, int) const {
        mask |= 1u << layer;
        return 0;
    }
};

unsigned images_of(unsigned means, bool is_second) {
    unsigned images = 0;
    for_each_of<N_FIRST_MEANS>(means, [&](int mean) { images |= 1u << box_of(is_second, mean).image; });
    return images;
}

// Rounded. The half keeps the product clear of a whole number, so its own rounding does no harm.
int box_mean(int total, int radius) { return (int)((total + (radius + 0.5)) * (1.0 / (2 * radius + 1))); }

}  // namespace

Appearance::Appearance(const Looks& looks, int width, int height, int step_px, Workers& workers)
    : planes_(looks.planes), stretch_(looks.stretch), workers_(workers), width_(width), height_(height), step_px_(step_px) {
    if (planes_.empty()) return;
    for (const int plane : planes_) appearance_value(plane, Marker{first_.needed_means}, Marker{second_.needed_means});
    second_.needed_images = images_of(second_.needed_means, true);
    for_each_of<N_IMAGES>(second_.needed_images, [&](int image) { second_image(image, Marker{first_.needed_means}); });
    first_.needed_images = images_of(first_.needed_means, false);
    across_.resize((size_t)width * height);
    images_.resize(N_IMAGES * across_.size());
    first_.means.resize(N_FIRST_MEANS * across_.size());
    second_.means.resize(N_SECOND_MEANS * across_.size());
    sums_.assign(workers.count(), std::vector<int>(width + 2 * box_of(false, MEAN_20).radius * step_px + 1));
}

void Appearance::fill(const Picture& picture, const uint16_t* depth, uint16_t* out, int pitch, int plane_size) {
    if (planes_.empty()) return;
    workers_.by_rows(height_, [&](Band band) { split(picture, band); });
    average(first_, false);
    workers_.by_rows(height_, [&](Band band) { find_changes(band); });
    average(second_, true);
    workers_.by_rows(height_, [&](Band band) {
        for (size_t slot = 0; slot < planes_.size(); ++slot) {
            for_each_of<N_APPEARANCE_PLANES>(1u << planes_[slot], [&](auto plane) {
                for (int y = band.top; y < band.bottom; ++y) {
                    In<uint16_t> readings = depth + y * pitch;
                    Out<uint16_t> line = out + slot * plane_size + y * pitch;
                    for (int x = 0; x < width_; ++x) {
                        const int value = appearance_value(plane, around(first_, x, y), around(second_, x, y));
                        line[x] = readings[x] == FAR ? FAR : value + 1;
                    }
                }
            });
        }
    });
}

void Appearance::split(const Picture& picture, Band band) {
    const int size = picture.component_bytes;
    const bool is_stretched = size == 2 && !stretch_.empty();
    for (int y = band.top; y < band.bottom; ++y) {
        for (int x = 0; x < width_; ++x) {
            const uint8_t* pixel = picture.bytes + ((size_t)y * width_ + x) * picture.n_components * size;
            auto component = [&](int k) {  // one byte stands for both halves of 16 bits
                const int number = pixel[k * size] | pixel[k * size + size - 1] << 8;
                return (is_stretched ? stretch_[number] : number) >> 1;
            };
            for_each_of<BLUE_SHARE + 1>(first_.needed_images, [&](auto image) {
                row_of(images_, image, y)[x] = first_image(image, component(picture.red), component(picture.green), component(picture.blue));
            });
        }
    }
}

void Appearance::find_changes(Band band) {
    for_each_of<N_IMAGES>(second_.needed_images, [&](auto image) {
        for (int y = band.top; y < band.bottom; ++y) {
            Out<uint16_t> line = row_of(images_, image, y);
            for (int x = 0; x < width_; ++x) line[x] = second_image(image, around(first_, x, y));
        }
    });
}

void Appearance::average(Round& round, bool is_second) {
    for (int mean = 0; round.needed_means >> mean; ++mean) {
        if (!(round.needed_means >> mean & 1)) continue;
        const Box box = box_of(is_second, mean);
        const int radius = box.radius * step_px_;
        workers_.by_rows(height_, [&](Band band) { mean_across(box.image, radius, band); });
        workers_.by_rows(height_, [&](Band band) { mean_down(radius, row_of(round.means, mean, 0), band); });
    }
}

// From running totals of each row, with its ends repeated.
void Appearance::mean_across(int image, int radius, Band band) {
    const int width = width_;
    Out<int> totals = sums_[band.thread].data();
    for (int y = band.top; y < band.bottom; ++y) {
        In<uint16_t> row = row_of(images_, image, y);
        int total = totals[0] = 0;
        for (int x = 0; x < radius; ++x) totals[1 + x] = total += row[0];
        for (int x = 0; x < width; ++x) totals[1 + radius + x] = total += row[x];
        for (int x = 0; x < radius; ++x) totals[1 + radius + width + x] = total += row[width - 1];
        Out<uint16_t> means = row_of(across_, 0, y);
        for (int x = 0; x < width; ++x) means[x] = box_mean(totals[x + 2 * radius + 1] - totals[x], radius);
    }
}

void Appearance::mean_down(int radius, uint16_t* out, Band band) {
    const int width = width_;
    auto row = [&](int y) { return row_of(across_, 0, std::clamp(y, 0, height_ - 1)); };
    Out<int> totals = sums_[band.thread].data();
    std::fill_n(totals, width, 0);
    for (int y = band.top - radius - 1; y < band.top + radius; ++y) {
        In<uint16_t> entering = row(y);
        for (int x = 0; x < width; ++x) totals[x] += entering[x];
    }
    for (int y = band.top; y < band.bottom; ++y) {
        In<uint16_t> entering = row(y + radius);
        In<uint16_t> leaving = row(y - radius - 1);
        Out<uint16_t> means = out + y * width;
        for (int x = 0; x < width; ++x) means[x] = box_mean(totals[x] += entering[x] - leaving[x], radius);
    }
}

}  // namespace gpuforest
