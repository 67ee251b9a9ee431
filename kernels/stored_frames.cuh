// Training frames as the camera gave them, from which a chunk's planes are made.
#pragma once
#include "chunk.cuh"

// The MAPS record of gpuforest/backends/layout.py. Here `offset` counts the cells of the frames before it.
struct Box { int64 offset; int left, top, cell, columns, rows; float pixel_angle, centre_x, centre_y; };
struct alignas(16) Camera { double focal_px; int width, height; };

// One frame of a chunk whose only plane is depth, and where its planes go among the chunk's `n_made`.
struct Stored {
    View view;
    Box box;
    int n_made;

    __device__ int reading(int y, int x) const {
        const bool is_inside = (unsigned)x < (unsigned)view.width && (unsigned)y < (unsigned)view.height;
        return is_inside ? view.planes[view.offset + (y * view.pitch + x)] : FAR;
    }

    __device__ int64 made_at(int plane, int place) const { return view.offset * n_made + (plane * view.plane_size + place); }
};
#define STORED_PARAMETERS CHUNK_PARAMETERS, In<Box> boxes, int n_made
#define STORED(number) Stored{CHUNK.view(number), boxes[number], n_made}
