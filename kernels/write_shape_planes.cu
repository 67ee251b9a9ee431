// The shape planes, each into its slot of a frame's planes unless that is -1. A thread owns a pixel.
#include "shape.cuh"
#include "threads.cuh"

extern "C" __global__ void write_shape_planes(
    SHAPE_PARAMETERS, In<unsigned short> depth, In<float> fields, In<Scene> scenes, int normal_x, int normal_y,
    int relief, int plane_height, int up_height, int up_angle, int n_planes, Out<unsigned short> planes
) {
    const Cells cells = CELLS_OF_FRAMES;
    const Place pixel = cells.pixel(thread_number());
    if (pixel.frame >= n_frames) return;
    const int reading = depth[thread_number()];
    const int64 cell = cells.cell_at(pixel.frame, pixel.row / side, pixel.column / side);
    const Surface surface = {fields[cell * N_FIELDS + FINE_X], fields[cell * N_FIELDS + FINE_Y], tangent_plane(fields, cell)};
    const Scene scene = scenes[pixel.frame];
    const Vector point = OPTICS.point(pixel.column, pixel.row, 1, (float)reading);
    const int slots[N_SHAPE_PLANES] = {normal_x, normal_y, relief, plane_height, up_height, up_angle};
#pragma unroll
    for (int plane = 0; plane < N_SHAPE_PLANES; ++plane) {
        if (slots[plane] < 0) continue;
        const int64 at = cells.pixel_at(pixel.frame * n_planes + slots[plane], pixel.row, pixel.column);
        planes[at] = in_plane(shape_value(plane, surface, scene, point), reading);
    }
}
