// Rounds of screening, from responses to splits. A block owns a node at a time, and takes it through its rounds.
// No histogram leaves its shared memory. A node with over `most_samples` is only added to the list of `large` ones.
// It also clears the sums that mark_sides adds to, which spares a fill.
#include "splitting.cuh"

extern "C" __global__ void __launch_bounds__(SEARCH_THREADS, 4) split_nodes(
    SEARCH_PARAMETERS, SOURCE_PARAMETERS, OUTCOME_PARAMETERS, int first_node, int end_node, int most_samples,
    Out<int> large, Out<int64> right_totals
) {
    const Search search = SEARCH;
    Source source = SOURCE;
    source.chunk.n_coarse = 0;  // they come in a table, which spares this kernel the registers to read them
    clear_counts();
    ROLLED for (int number = first_node + blockIdx.x; number < end_node; number += gridDim.x) {
        const OpenNode open = open_nodes[number];
        ROLLED for (int i = threadIdx.x; i < open.n_runs * n_channels; i += blockDim.x) {
            right_totals[(int64)open.first_run * n_channels + i] = 0;
        }
        if (open.n_samples > most_samples) {
            if (threadIdx.x == 0) large[1 + atomicAdd(&large[0], 1)] = number;
            continue;
        }
        bool goes_on = first_round == 0 || open.n_samples > rounds[first_round - 1].n_rows;
        ROLLED for (int round = first_round; goes_on && round < end_round; ++round) {
            NodeRows node(search, number, round);
            const Columns columns(node.round);
            node.stage(0, source, columns.n_lanes() * OWN_BINS);
            Candidate candidate;  // whose rows this thread counts
            auto start = [&](int first) {
                candidate = node.candidate(columns.counted(first), n_planes);
                if (!columns.is_owner()) return;
                const Candidate owned = columns.group_bits ? node.candidate(columns.owned(first), n_planes) : candidate;
                source.responding(owned, [&](auto respond) {
                    set_thresholds(columns, node.round.n_bins, [&](int bin) { return respond(Row(node.pivot_rows()[bin])); });
                });
            };
            goes_on = split_node(node, columns, OUTCOME, start, [&](int, int first_run, int end_run) {
                count_rows(node, columns, source, candidate, slices()[first_run].first_row, slices()[end_run].first_row);
            });
        }
    }
}
