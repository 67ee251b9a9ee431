// Draws each frame's samples from its mask, for the frames of one chunk.
// A block is one warp, and owns a frame, which it reads 32 pixels at a time. A lane owns a pixel: it finds
// the pixel's rank in its group, and then whether that is the rank drawn from the stretch that it lies in.
#include "draws.cuh"
#include "chunk.cuh"
#include "ranks.cuh"
#include "threads.cuh"

__device__ inline bool is_drawn(uint64 key, int64 rank, int64 available, int64 wanted) {
    if (wanted == 0) return false;
    const int64 stretch = ((rank + 1) * wanted - 1) / available;
    const int64 low = stretch * available / wanted;
    return rank == low + below(derive(key, stretch), (int)((stretch + 1) * available / wanted - low));
}

extern "C" __global__ void draw_samples(
    CHUNK_PARAMETERS, In<unsigned char> stored_labels, uint64 key, int n_groups, In<int> available, In<int> wanted,
    In<int> places, In<int> spans, In<int> frame_weights, In<unsigned char> class_of, Out<Pixel> pixels,
    Out<unsigned char> labels, Out<int> weights
) {
    const int frame = first_frame + blockIdx.x;
    const View view = CHUNK.view(frame);
    const int64 labels_offset = CHUNK.labels_offset(frame);
    const int size = view.pitch * view.height;
    const uint64 frame_key = derive(key, frame);
    Shared<int> counts = shared_array<int>();
    for (int group = threadIdx.x; group < N_GROUPS; group += WARP) counts[group] = 0;
    __syncwarp();

    int place = places[frame];
    for (int start = 0; start < size && place < places[frame + 1]; start += WARP) {
        const int at = start + threadIdx.x;
        const int label = at < size ? class_of[stored_labels[labels_offset + at]] : NO_LABEL;
        if (!__ballot_sync(WHOLE_WARP, label != NO_LABEL)) continue;
        const int group = n_groups > 1 || label == NO_LABEL ? label : 0;
        const int rank = next_rank(group, counts);
        const int64 cell = (int64)frame * n_groups + group;
        const bool is_taken =
            label != NO_LABEL && is_drawn(derive(frame_key, group), rank, available[cell], wanted[cell]);
        const unsigned taken = __ballot_sync(WHOLE_WARP, is_taken);
        if (is_taken) {
            const int sample = place + __popc(taken & lower_lanes());
            const int reading = planes[view.offset + at];
            const short radius = min((spans[frame] + reading / 2) / reading, MAX_RADIUS_PX);
            pixels[sample] = {frame, (short)(at % view.pitch), (short)(at / view.pitch), radius, (unsigned short)reading};
            labels[sample] = label;
            weights[sample] = frame_weights[frame];
        }
        place += __popc(taken);
    }
}
