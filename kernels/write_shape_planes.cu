// The shape planes, each into its slot of a frame's planes unless that is -1. A thread owns a pixel.
#include "shape.cuh"

extern "C" __global__ void write_shape_planes(
    SHAPE_PARAMETERS, In<unsigned short> depth, In<float> fields, In<float> scenes, int normal_x, int normal_y,
    int relief, int plane_height, int up_height, int up_angle, int n_planes, Out<unsigned short> planes
) {
    const Cells cells = CELLS_OF_FRAMES;
    const Place pixel = cells.pixel(thread_number());
    if (pixel.frame >= n_frames) return;
    const int reading = depth[thread_number()];
    auto write = [&](int slot, float value) {
        if (slot < 0) return;
        const int steps = (int)min(max(rintf(value), (float)-MAX_RESPONSE), MAX_RESPONSE - 1.0f);
        planes[cells.pixel_at(pixel.frame * n_planes + slot, pixel.row, pixel.column)] = is_reading(reading) ? steps + PLANE_ZERO : FAR;
    };
    auto scene_plane = [&](int first) -> Plane {
        const int64 at = pixel.frame * N_SCENE_FIELDS + first;
        return {{scenes[at], scenes[at + 1], scenes[at + 2]}, scenes[at + 3]};
    };
    const int64 cell = cells.cell_at(pixel.frame, pixel.row / side, pixel.column / side);
    const Plane tangent = tangent_plane(fields, cell);
    const Plane largest = scene_plane(0);
    const Plane floor = scene_plane(4);
    const Vector point = OPTICS.point(pixel.column, pixel.row, 1, (float)reading);
    write(normal_x, fields[cell * N_FIELDS + FINE_X] * NORMAL_SCALE);
    write(normal_y, fields[cell * N_FIELDS + FINE_Y] * NORMAL_SCALE);
    write(relief, dot(tangent.normal, point) + tangent.offset);
    write(plane_height, dot(largest.normal, point) + (largest.offset != 0 ? largest.offset : NO_PLANE));
    write(up_height, dot(floor.normal, point) + floor.offset);
    write(up_angle, dot(floor.normal, tangent.normal) * NORMAL_SCALE);
}
