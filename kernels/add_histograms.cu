// The histograms of a batch of large nodes, for the frames of one chunk.
// A block owns one share of a node's rows and one slice of its candidates. It counts a run at a time in
// shared memory. Shares and chunks meet in global memory, as integer adds.
#include "node_rows.cuh"

extern "C" __global__ void __launch_bounds__(256, 4) add_histograms(
    SEARCH_PARAMETERS, int first_entry, int n_shares, int n_histograms, In<short> pivots, Out<int> histograms,
    CHUNK_PARAMETERS
) {
    const Search search = SEARCH;
    const int n_slices = (n_candidates + slice_width - 1) / slice_width;
    const int first_candidate = blockIdx.x % n_slices * slice_width;
    const int share = blockIdx.x / n_slices % n_shares;
    const int place = blockIdx.x / n_slices / n_shares;
    if (first_entry + place >= search.n_entries()) return;
    NodeRows node(search, first_entry + place);
    node.start_slice(first_candidate, [&](int bin, int candidate) -> int {
        return pivots[((int64)place * n_bins + bin) * n_candidates + candidate];
    });

    for (int run = 0; run < node.n_runs; ++run) {
        const Slice slice = slices()[run];
        const int start = max(slice.first_row, (int)((int64)node.n_rows * share / n_shares));
        const int stop = min(slice.first_row + slice.n_rows, (int)((int64)node.n_rows * (share + 1) / n_shares));
        if (start >= stop) continue;
        node.count_probed(first_candidate, start, stop, CHUNK);
        __syncthreads();
        for (int channel = 0; channel < (node.has_gradients() ? 3 : 1); ++channel) {
            const int64 first_bin = ((int64)place * n_histograms + run + channel) * n_bins;
            for (int cell = threadIdx.x; cell < node.n_cells(); cell += blockDim.x) {
                const int candidate = first_candidate + node.column_of(cell);
                int& count = counts()[channel * CELLS + cell];
                if (count != 0 && candidate < n_candidates) {
                    atomicAdd(&histograms[(first_bin + node.bin_of(cell)) * n_candidates + candidate], count);
                }
                count = 0;
            }
        }
        __syncthreads();
    }
}
