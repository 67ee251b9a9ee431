// What the U-Net sees of each zone: its crop, and each of its samples' cell and own features.
// Some blocks share a zone. Each warp finds the zone's middle, and then a thread owns a cell and a sample.
#include "threads.cuh"
#include "unet.cuh"

__device__ inline float within(float value, float limit) { return fminf(fmaxf(value, -limit), limit); }

extern "C" __global__ void crop_zones(
    In<unsigned short> depth, In<unsigned short> zones, int width, int height, In<float> rays, int scale,
    In<int> places, In<int> counts, int room, int blocks_in_zone, Out<float> images, Out<int> cells,
    Out<float> own_features
) {
    const int zone = blockIdx.x / blocks_in_zone;
    const int count = counts[zone];
    if (count == 0) return;
    int top = 0, left = 0, middle_mm = 0;
    for (int i = threadIdx.x % WARP; i < count; i += WARP) {
        const int place = places[zone * room + i];
        top += place / width;
        left += place % width;
        middle_mm += depth[place];
    }
    top = sum_over_warp(top) / count;
    left = sum_over_warp(left) / count;
    middle_mm = sum_over_warp(middle_mm) / count;
    const int step = max(scale / max(middle_mm, NEAREST_MM), 1);

    const auto half_cells = [&](int n) { return (int)(((int64)n * step + (1 << CELL_BITS)) >> (CELL_BITS + 1)); };
    const auto read = [&](In<unsigned short> image, int row, int column) {
        return (unsigned)row < (unsigned)height && (unsigned)column < (unsigned)width ? image[row * width + column] : -1;
    };
    const auto from_middle = [&](int row, int column, int depth_mm) {
        const float z_m = depth_mm / 1000.0f;
        const float middle_m = middle_mm / 1000.0f;
        return Point{
            within(rays[column] * z_m - rays[left] * middle_m, FARTHEST_M),
            within(rays[width + row] * z_m - rays[width + top] * middle_m, FARTHEST_M),
            within(z_m - middle_m, FARTHEST_M),
        };
    };
    const auto cell_at = [&](int offset_px) {
        return min(max(offset_px * (1 << CELL_BITS) + CROP_CELLS / 2 * step, 0) / step, CROP_CELLS - 1);
    };

    const int item = blockIdx.x % blocks_in_zone * blockDim.x + threadIdx.x;
    if (item < CROP_CELLS * CROP_CELLS) {
        const int row = top + half_cells(item / CROP_CELLS * 2 + 1 - CROP_CELLS);
        const int column = left + half_cells(item % CROP_CELLS * 2 + 1 - CROP_CELLS);
        const int cell_mm = read(depth, row, column);
        const int owner = read(zones, row, column);
        const Point point = cell_mm > 0 ? from_middle(row, column, cell_mm) : Point{0, 0, 0};
        const int at = (zone * CROP_CELLS * CROP_CELLS + item) * N_CHANNELS;
        images[at + X] = point.x;
        images[at + Y] = point.y;
        images[at + Z] = point.z;
        images[at + RELIEF] = within(point.z / RELIEF_M, 1);
        images[at + HAS_READING] = cell_mm > 0;
        images[at + IS_OUTSIDE] = cell_mm < 0;
        images[at + IS_OWN] = owner == zone + 1;
        images[at + IS_OTHERS] = owner > 0 && owner < NO_PERSON && owner != zone + 1;
    }
    if (item >= count) return;
    const int sample = zone * room + item;
    const int row = places[sample] / width;
    const int column = places[sample] % width;
    const int own_mm = read(depth, row, column);
    cells[2 * sample] = cell_at(row - top);
    cells[2 * sample + 1] = cell_at(column - left);
    const Point point = from_middle(row, column, own_mm);
    const int at = sample * N_OWN_FEATURES;
    own_features[at + X] = point.x;
    own_features[at + Y] = point.y;
    own_features[at + Z] = point.z;
    for (int i = 0; i < PATCH_SIDE * PATCH_SIDE; ++i) {
        const int down = half_cells(i / PATCH_SIDE - PATCH_SIDE / 2);
        const int near_mm = read(depth, row + down, column + half_cells(i % PATCH_SIDE - PATCH_SIDE / 2));
        own_features[at + 3 + i] = near_mm > 0 ? within((float)(near_mm - own_mm) / PATCH_MM, 1) : 1;
    }
    for (int i = 3 + PATCH_SIDE * PATCH_SIDE; i < N_OWN_FEATURES; ++i) own_features[at + i] = 0;
}
