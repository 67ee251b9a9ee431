// One open node in one round of screening, as a block sees it: its candidates, its rows and its histograms.
// A cell is one bin of one candidate. The block takes the candidates a slice at a time, so that a slice's
// cells fit in shared memory whatever the number of candidates or classes.
#pragma once
#include "draws.cuh"
#include "levels.cuh"
#include "probe.cuh"

constexpr int CELLS = 512;
constexpr int STAGED_ROWS = 256;

struct Search {
    In<Pixel> pixels;
    In<int> stats;
    int n_channels;
    In<OpenNode> open_nodes;
    In<Run> runs;
    In<int64> totals;
    In<int> order;
    In<Feature> features;
    In<int> starts;
    int n_starts, round_number, n_candidates, round_rows, n_bins, slice_width;
    int n_unlisted;  // the round takes this many nodes from the first on, or if it is -1, those `listed`
    In<int> listed;  // their count, and then the nodes
    In<unsigned short> survivors;  // each one's candidates, after the first round

    __device__ int n_entries() const { return n_unlisted >= 0 ? n_unlisted : listed[0]; }
    __device__ int node_at(int entry) const { return n_unlisted >= 0 ? entry : listed[1 + entry]; }
};
#define SEARCH_PARAMETERS                                                                                 \
    In<Pixel> pixels, In<int> stats, int n_channels, In<OpenNode> open_nodes, In<Run> runs,               \
    In<int64> totals, In<int> order, In<Feature> features, In<int> starts, int n_starts, int round_number, \
    int n_candidates, int round_rows, int n_bins, int slice_width, int n_unlisted, In<int> listed,        \
    In<unsigned short> survivors
#define SEARCH Search{                                                                                    \
    pixels, stats, n_channels, open_nodes, runs, totals, order, features, starts, n_starts, round_number, \
    n_candidates, round_rows, n_bins, slice_width, n_unlisted, listed, survivors}

// The rows taken from one run: row `first_row + i` is sample `order[position + i * stride]`.
struct Slice { int position, stride, first_row, n_rows; };

// All that probing around one sample needs, so that the block follows the chain of loads to it only once.
struct alignas(16) Row {
    int64 offset;  // of its frame in the chunk, or -1 if that is in another chunk
    short width, height, x, y, radius;
    unsigned short depth;
    int stats[3];
};

// Where each array starts in shared memory, in bytes. splitting.cuh goes on from NODE_ROWS_END.
constexpr int SLICES_AT = 0;
constexpr int ROWS_AT = SLICES_AT + NO_LABEL * sizeof(Slice);
constexpr int THRESHOLDS_AT = ROWS_AT + STAGED_ROWS * sizeof(Row);
constexpr int COUNTS_AT = THRESHOLDS_AT + CELLS * sizeof(short);
constexpr int NODE_ROWS_END = COUNTS_AT + 3 * CELLS * sizeof(int);

__device__ inline Shared<Slice> slices() { return shared_array<Slice>(SLICES_AT, NO_LABEL); }
__device__ inline Shared<Row> staged_rows() { return shared_array<Row>(ROWS_AT, STAGED_ROWS); }
__device__ inline Shared<short> thresholds() { return shared_array<short>(THRESHOLDS_AT, CELLS); }
__device__ inline Shared<int> counts() { return shared_array<int>(COUNTS_AT, 3 * CELLS); }  // by channel

__device__ inline int whole_root(int count) {
    const int root = (int)sqrtf((float)count);
    return root - ((int64)root * root > count) + ((int64)(root + 1) * (root + 1) <= count);
}

__device__ inline Row locate(const Chunk& chunk, const Pixel& pixel) {
    if (!chunk.holds(pixel.frame)) return {-1};
    const View view = chunk.view(pixel.frame);
    return {view.offset, (short)view.width, (short)view.height, pixel.x, pixel.y, pixel.radius, pixel.depth};
}

__device__ inline int row_response(const Chunk& chunk, const Row& row, Feature feature) {
    const View view = chunk.view_at(row.offset, row.width, row.height);
    return response(view, {0, row.x, row.y, row.radius, row.depth}, feature);
}

// Every thread of the block makes one alike, and calls each method that has a barrier.
struct NodeRows {
    const Search& search;
    int entry, first_run, n_runs, first_feature, n_rows;
    int first_staged = -STAGED_ROWS;

    // Chooses the rows, as gpuforest/backends/reference/screening.py explains. It begins with a barrier.
    __device__ __forceinline__ NodeRows(const Search& search, int entry) : search(search), entry(entry) {
        const OpenNode node = search.open_nodes[search.node_at(entry)];
        first_run = node.first_run;
        n_runs = node.n_runs;
        first_feature = search.starts[below(derive(node.key, CANDIDATES), search.n_starts)];
        __syncthreads();
        for (int i = threadIdx.x; i < n_runs; i += blockDim.x) {
            const Run run = search.runs[first_run + i];
            int stride = 1;
            int phase = 0;
            if (node.n_samples > search.round_rows) {
                int all_shares = 0;
                for (int j = 0; j < n_runs; ++j) all_shares += whole_root(search.runs[first_run + j].count);
                const int quota = ((int64)search.round_rows * whole_root(run.count) + all_shares - 1) / all_shares;
                stride = max((int)(((unsigned)run.count + quota / 2) / quota), 1);
                phase = below(derive(derive(derive(node.key, SUBSAMPLE), search.round_number), run.stratum), stride);
            }
            slices()[i] = {run.position + phase, stride, 0, (run.count - phase - 1) / stride + 1};
        }
        __syncthreads();
        for (int i = 1; threadIdx.x == 0 && i < n_runs; ++i) {
            slices()[i].first_row = slices()[i - 1].first_row + slices()[i - 1].n_rows;
        }
        __syncthreads();
        n_rows = slices()[n_runs - 1].first_row + slices()[n_runs - 1].n_rows;
    }

    __device__ int sample(int row) const {
        int run = 0;
        for (int left = n_runs; left > 1; left -= left / 2) {
            if (slices()[run + left / 2].first_row <= row) run += left / 2;
        }
        const Slice slice = slices()[run];
        return search.order[slice.position + (row - slice.first_row) * slice.stride];
    }

    // The row whose responses help to set a bin's thresholds.
    __device__ int pivot_row(int bin) const { return (int)((2 * bin + 1ll) * n_rows / (2 * search.n_bins)); }

    // A candidate's place among those of the first round.
    __device__ int original(int candidate) const {
        return search.round_number ? search.survivors[(int64)entry * search.n_candidates + candidate] : candidate;
    }

    __device__ Feature feature(int candidate) const { return search.features[first_feature + original(candidate)]; }

    __device__ int64 total(int channel) const {
        int64 sum = 0;
        for (int run = first_run; run < first_run + n_runs; ++run) {
            sum += search.totals[(int64)run * search.n_channels + channel];
        }
        return sum;
    }

    // How many times the node's stats in one channel are halved.
    __device__ int shift(int channel) const {
        return 64 - __clzll(total(channel == GRADIENT ? GRADIENT_SIZE : channel) >> SUM_BITS);
    }

    __device__ bool has_gradients() const { return search.n_channels > 1; }
    __device__ int n_cells() const { return search.n_bins * search.slice_width; }
    __device__ int bin_of(int cell) const { return cell >> (__ffs(search.slice_width) - 1); }
    __device__ int column_of(int cell) const { return cell & (search.slice_width - 1); }

    // Columns past the last candidate repeat it.
    __device__ int candidate_of(int first_candidate, int cell) const {
        return min(first_candidate + column_of(cell), search.n_candidates - 1);
    }

    // Sets a slice's thresholds from `pivot(bin, candidate)`, and clears its counts. Barriers come before
    // and after. Each thread ranks its own pivot in its column, so there is no sort.
    template <class Pivot> __device__ __forceinline__ void start_slice(int first_candidate, Pivot pivot) const {
        __syncthreads();
        for (int cell = threadIdx.x; cell < n_cells(); cell += blockDim.x) {
            counts()[cell] = pivot(bin_of(cell), candidate_of(first_candidate, cell));
        }
        __syncthreads();
        for (int cell = threadIdx.x; cell < n_cells(); cell += blockDim.x) {
            const int own = counts()[cell];
            int larger = MAX_RESPONSE + 1;
            int place = column_of(cell);
            for (int other = column_of(cell); other < n_cells(); other += search.slice_width) {
                const int value = counts()[other];
                if (value < own || (value == own && other < cell)) place += search.slice_width;
                if (value > own) larger = min(larger, value);
            }
            const int midway = larger > MAX_RESPONSE ? own : (own + larger) >> 1;
            thresholds()[place] = bin_of(place) == search.n_bins - 1 ? MAX_RESPONSE : midway;
        }
        __syncthreads();
        for (int at = threadIdx.x; at < (has_gradients() ? 3 : 1) * CELLS; at += blockDim.x) counts()[at] = 0;
        __syncthreads();
    }

    // Copies the rows from `first` on to shared memory, between barriers. `place(pixel)` gives each its Row.
    template <class Place> __device__ __forceinline__ void stage(int first, Place place) {
        __syncthreads();
        first_staged = first;
        for (int i = threadIdx.x; i < min(STAGED_ROWS, n_rows - first); i += blockDim.x) {
            const int64 number = sample(first + i);
            staged_rows()[i] = place(search.pixels[number]);
            for (int channel = 0; channel < (has_gradients() ? 3 : 1); ++channel) {
                const int halvings = shift(channel);
                const int stat = search.stats[number * search.n_channels + channel];
                staged_rows()[i].stats[channel] = (stat + (1 << halvings >> 1)) >> halvings;
            }
        }
        __syncthreads();
    }

    // Adds the stats of rows `start` to `stop` to the cells in which `respond(Row, row, candidate, Feature)`
    // falls. A thread owns a column and every so-manyth row, so a warp probes around one or two pixels.
    template <class Place, class Respond>
    __device__ __forceinline__ void count(int first_candidate, int start, int stop, Place place, Respond respond) {
        const int width = search.slice_width;
        const int n_sharing = max((int)blockDim.x / width, 1);
        while (start < stop) {
            if (start < first_staged || start - first_staged >= STAGED_ROWS) stage(start, place);
            const int end = start + min(stop - start, STAGED_ROWS - (start - first_staged));
            for (int owner = threadIdx.x; owner < n_sharing * width; owner += blockDim.x) {
                const int candidate = candidate_of(first_candidate, owner);
                const Feature own = feature(candidate);
                for (int i = start - first_staged + bin_of(owner); i < end - first_staged; i += n_sharing) {
                    const Row row = staged_rows()[i];
                    if (row.offset < 0) continue;
                    const int value = respond(row, first_staged + i, candidate, own);
                    int cell = column_of(owner);  // the first whose threshold is not exceeded; the last never is
                    for (int left = search.n_bins; left > 1; left -= left / 2) {
                        if (value > thresholds()[cell + (left / 2 - 1) * width]) cell += left / 2 * width;
                    }
                    atomicAdd(&counts()[cell], row.stats[WEIGHT]);
                    if (!has_gradients()) continue;
                    atomicAdd(&counts()[HESSIAN * CELLS + cell], row.stats[HESSIAN]);
                    atomicAdd(&counts()[GRADIENT * CELLS + cell], row.stats[GRADIENT]);
                }
            }
            start = end;
        }
    }

    // `count` of the rows whose frames are in a chunk.
    __device__ __forceinline__ void count_probed(int first_candidate, int start, int stop, const Chunk& chunk) {
        count(
            first_candidate, start, stop, [&](const Pixel& pixel) { return locate(chunk, pixel); },
            [&](const Row& row, int, int, Feature own) { return row_response(chunk, row, own); }
        );
    }
};
