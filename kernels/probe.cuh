// The depth-difference feature, and the walk down a tree, for one pixel.
#pragma once
#include "layout.cuh"

// One frame inside an array of depth.
struct View {
    In<unsigned short> depth;
    int64 offset;
    int width, height, pitch;
};

// Some neighbouring training frames. `depth` begins with the first of them.
struct Chunk {
    In<Frame> frames;
    int first_frame, end_frame;
    In<unsigned short> depth;

    __device__ bool holds(int frame) const { return frame >= first_frame && frame < end_frame; }

    __device__ View view(int number) const {
        const Frame frame = frames[number];
        return {depth, frame.offset - frames[first_frame].offset, frame.width, frame.height, frame.width + 1};
    }
};
#define CHUNK_PARAMETERS In<Frame> frames, int first_frame, int end_frame, In<unsigned short> depth
#define CHUNK Chunk{frames, first_frame, end_frame, depth}

__device__ inline int probe(const View& view, const Pixel& pixel, int offset_x, int offset_y) {
    constexpr int half = 1 << (OFFSET_BITS - 1);
    const int x = pixel.x + ((offset_x * pixel.radius + half) >> OFFSET_BITS);
    const int y = pixel.y + ((offset_y * pixel.radius + half) >> OFFSET_BITS);
    if ((unsigned)x >= (unsigned)view.width || (unsigned)y >= (unsigned)view.height) return FAR;
    const int reading = view.depth[view.offset + (y * view.pitch + x)];
    return reading == 0 ? FAR : reading;
}

__device__ inline int response(const View& view, const Pixel& pixel, Feature feature) {
    const int at_u = probe(view, pixel, feature.ux, feature.uy);
    const int at_v = (feature.vx | feature.vy) ? probe(view, pixel, feature.vx, feature.vy) : pixel.depth;
    return min(max(at_u - at_v, -MAX_RESPONSE - 1), MAX_RESPONSE);
}

// `response` with no branch on the feature, so that several features' loads can be issued together.
// A second probe with no offset reads the pixel itself, which has a reading.
__device__ inline int branchless_response(const View& view, const Pixel& pixel, Feature feature) {
    const int at_u = probe(view, pixel, feature.ux, feature.uy);
    const int at_v = probe(view, pixel, feature.vx, feature.vy);
    return min(max(at_u - at_v, -MAX_RESPONSE - 1), MAX_RESPONSE);
}
