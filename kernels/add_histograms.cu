// The histograms of a batch of large nodes, as far as the source holds their rows.
// A block owns one share of a node's rows and some of its candidates, and counts them in shared memory.
// Shares and chunks meet in global memory, as integer adds.
#include "histograms.cuh"

extern "C" __global__ void __launch_bounds__(SEARCH_THREADS, 4) add_histograms(
    SEARCH_PARAMETERS, SOURCE_PARAMETERS, LARGE_PARAMETERS, int n_shares, int n_parts, In<short> pivots, Out<int> histograms
) {
    const Search search = SEARCH;
    const Source source = SOURCE;
    const LargeNodes batch = LARGE;
    const int share = blockIdx.x / n_parts % n_shares;
    const int place = blockIdx.x / n_parts / n_shares;
    if (!batch.has(place)) return;
    clear_counts();
    NodeRows node(search, batch.number(place), 0);
    const Columns columns(node.round);
    const int first_shared = (int64)node.n_rows * share / n_shares;
    const int end_shared = (int64)node.n_rows * (share + 1) / n_shares;

    ROLLED for (int first = blockIdx.x % n_parts * columns.width(); first < batch.n_candidates; first += n_parts * columns.width()) {
        const int owned = columns.owned(first);
        if (columns.is_owner()) {
            set_thresholds(columns, batch.n_bins, [&](int bin) -> int { return pivots[batch.pivot_at(place, min(bin, batch.n_bins - 1), owned)]; });
        }
        ROLLED for (int first_run = 0; first_run < node.n_runs; first_run += N_SLOTS) {
            const int end_run = min(first_run + N_SLOTS, node.n_runs);
            const int start = max(slices()[first_run].first_row, first_shared);
            const int stop = min(slices()[end_run].first_row, end_shared);
            if (start >= stop) continue;
            __syncthreads();
            count_rows(node, columns, source, node.candidate(columns.counted(first), n_planes), start, stop);
            __syncthreads();
            ROLLED for (int slot = 0; columns.is_owner() && slot < N_SLOTS; ++slot) {
                ROLLED for (int own = 0; own < OWN_BINS; ++own) {
                    const int count = take_count(slot, own);
                    if (count == 0 || columns.repeats(first)) continue;
                    atomicAdd(&histograms[batch.count_at(place, first_run + slot, columns.bin(own), owned)], count);
                }
            }
        }
    }
}
