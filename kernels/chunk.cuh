// Some neighbouring training frames, and a feature's response in one of them.
#pragma once
#include "coarse.cuh"
#include "probe.cuh"

// `planes` and `coarse_values` begin with the chunk's first frame.
struct Chunk {
    In<Frame> frames;
    int first_frame, end_frame;
    In<unsigned short> planes;
    int n_planes, first_coarse;
    In<Coarse> coarse;
    int n_coarse;
    In<unsigned short> coarse_values;

    __device__ bool holds(int frame) const { return frame >= first_frame && frame < end_frame; }
    __device__ int64 labels_offset(int number) const { return frames[number].offset - frames[first_frame].offset; }

    __device__ View view(int number) const {
        const int width = frames[number].width;
        const int height = frames[number].height;
        return {planes, labels_offset(number) * first_coarse, width, height, width + 1, (width + 1) * (height + 1), n_planes};
    }

    __device__ int probe_plane(const Pixel& pixel, int plane, int offset_x, int offset_y) const {
        const View frame = view(pixel.frame);
        const bool is_coarse = plane >= first_coarse;
        const int value = probe(frame, is_coarse ? 0 : plane * frame.plane_size, pixel, offset_x, offset_y);
        if (!is_coarse || value == FAR) return value;
        int at = pixel.frame * n_coarse;
        while (plane - first_coarse >= coarse[at].end_plane) ++at;
        Coarse own = coarse[at];
        own.offset -= coarse[first_frame * n_coarse].offset;
        const int y = landing(pixel.y, offset_y, pixel.radius);
        return interpolate(coarse_values, own, plane - first_coarse, y, landing(pixel.x, offset_x, pixel.radius));
    }

    // For any plane. Those that are not coarse have quicker ways.
    __device__ int any_response(const Pixel& pixel, const Probes& probes) const {
        const int at_v = probes.is_value ? PLANE_ZERO : probe_plane(pixel, probes.plane, probes.vx, probes.vy);
        return min(max(probe_plane(pixel, probes.plane, probes.ux, probes.uy) - at_v, -MAX_RESPONSE - 1), MAX_RESPONSE);
    }

    __device__ int response_at(const Pixel& pixel, Feature feature) const {
        if (n_coarse == 0) return response(view(pixel.frame), pixel, feature);
        return any_response(pixel, probes_of(feature.ux, feature.uy, feature.vx, feature.vy, n_planes));
    }
};
#define CHUNK_PARAMETERS                                                                                     \
    In<Frame> frames, int first_frame, int end_frame, In<unsigned short> planes, int n_planes, int first_coarse, \
    In<Coarse> coarse, int n_coarse, In<unsigned short> coarse_values
#define CHUNK Chunk{frames, first_frame, end_frame, planes, n_planes, first_coarse, coarse, n_coarse, coarse_values}
