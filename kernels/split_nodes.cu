// One round of screening, from probes to splits or survivors, with the frames all on the card.
// A block owns a node at a time. No response or histogram leaves its shared memory.
#include "splitting.cuh"

extern "C" __global__ void __launch_bounds__(256, 4) split_nodes(SEARCH_PARAMETERS, OUTCOME_PARAMETERS, CHUNK_PARAMETERS) {
    const Search search = SEARCH;
    const Outcome outcome = OUTCOME;
    const Chunk chunk = CHUNK;
    for (int entry = blockIdx.x; entry < search.n_entries(); entry += gridDim.x) {
        if (defers(search, outcome, entry)) continue;
        NodeRows node(search, entry);
        auto pivot = [&](int bin, int candidate) {
            const Pixel pixel = pixels[node.sample(node.pivot_row(bin))];
            return response(chunk.view(pixel.frame), pixel, node.feature(candidate));
        };
        split_node(node, outcome, pivot, [&](int first_candidate, int run) {
            const Slice slice = slices()[run];
            node.count_probed(first_candidate, slice.first_row, slice.first_row + slice.n_rows, chunk);
        });
    }
}
