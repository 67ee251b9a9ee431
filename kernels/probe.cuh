// A feature's response at one pixel.
#pragma once
#include "layout.cuh"

// One frame inside an array of planes. Its first plane is depth.
struct View {
    In<unsigned short> planes;
    int64 offset;
    int width, height, pitch, plane_size, n_planes;
};

// The model's reach in whole pixels, at a depth.
__device__ inline int probe_radius(unsigned span, unsigned reading) {
    return min((int)((span + reading / 2) / reading), MAX_RADIUS_PX);
}

// The x or y at which a probe lands.
__device__ inline int landing(int place, int offset, int radius) {
    constexpr int half = 1 << (OFFSET_BITS - 1);
    return place + ((offset * radius + half) >> OFFSET_BITS);
}

// A feature, unpacked. If it takes a value, PLANE_ZERO stands in for its second probe.
struct Probes { int plane, is_value, ux, uy, vx, vy; };

__device__ inline Probes probes_of(int ux, int uy, int vx, int vy, int n_planes) {
    const int mask = n_planes > 1 ? SOURCE_MASK : 0;
    const int source = (ux & mask) | (uy & mask) << SOURCE_BITS;
    return {source & (IS_VALUE - 1), source & IS_VALUE, ux & ~mask, uy & ~mask, vx, vy};
}

__device__ inline int probe(const View& view, int plane_start, const Pixel& pixel, int offset_x, int offset_y) {
    const int x = landing(pixel.x, offset_x, pixel.radius);
    const int y = landing(pixel.y, offset_y, pixel.radius);
    if ((unsigned)x >= (unsigned)view.width || (unsigned)y >= (unsigned)view.height) return FAR;
    const int reading = view.planes[view.offset + (plane_start + y * view.pitch + x)];
    return reading == 0 ? FAR : reading;
}

// It does not branch on the feature, so that several features' loads can be issued together.
// A second probe with no offset reads the pixel itself.
__device__ inline int response(const View& view, const Pixel& pixel, Feature feature) {
    const Probes probes = probes_of(feature.ux, feature.uy, feature.vx, feature.vy, view.n_planes);
    const int plane_start = probes.plane * view.plane_size;
    const int at_u = probe(view, plane_start, pixel, probes.ux, probes.uy);
    const int at_v = probe(view, plane_start, pixel, probes.vx, probes.vy);
    return min(max(at_u - (probes.is_value ? PLANE_ZERO : at_v), -MAX_RESPONSE - 1), MAX_RESPONSE);
}
