// One open node in one round of screening, as a block sees it: its candidates, its rows and their responses.
#pragma once
#include "draws.cuh"
#include "levels.cuh"
#include "chunk.cuh"
#include "scans.cuh"

constexpr int SEARCH_THREADS = 128;  // in a block, at most
constexpr int OWN_BINS = 8;          // of one candidate, which one thread sorts and scores in its registers
constexpr int CELLS = SEARCH_THREADS * OWN_BINS;
constexpr int N_SLOTS = 3;  // histograms that a block counts at once: three classes, or the three channels of gradients
constexpr int STAGED_ROWS = 128;

struct alignas(16) Round { int n_candidates, n_rows, n_bins, survivors_at; };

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
    int n_starts;
    In<Round> rounds;
    int n_rounds, n_strata;
    int first_round, end_round;  // that this launch takes
    Shared<unsigned short> survivors;  // the candidates of every round but the first, in rows of `n_survivors`
    int n_survivors;

    __device__ bool has_gradients() const { return n_channels > 1; }
    __device__ bool takes_all_rounds() const { return end_round - first_round == n_rounds; }
    __device__ int first_feature(uint64 key) const { return starts[below(derive(key, CANDIDATES), n_starts)]; }

    // Survivors that must outlive the launch have a row for each node, and others one for each block.
    __device__ int64 survivors_of(int node, int round) const {
        return (int64)(takes_all_rounds() ? blockIdx.x : node) * n_survivors + rounds[round].survivors_at;
    }
};
#define SEARCH_PARAMETERS                                                                                  \
    In<Pixel> pixels, In<int> stats, int n_channels, In<OpenNode> open_nodes, In<Run> runs,                \
    In<int64> totals, In<int> order, In<Feature> features, In<int> starts, int n_starts, In<Round> rounds, \
    int n_rounds, int n_strata, int first_round, int end_round, Shared<unsigned short> survivors, int n_survivors
#define SEARCH Search{                                                                                   \
    pixels, stats, n_channels, open_nodes, runs, totals, order, features, starts, n_starts, rounds,      \
    n_rounds, n_strata, first_round, end_round, survivors, n_survivors}

// All that a sample's responses need, so that the block follows the chain of loads to it only once.
struct alignas(16) Row {
    int64 offset;  // of its frame in the chunk, or of its responses in the table; with coarse maps, in frames
    int x, y;      // in fractions of a pixel, with the half that rounds a probe's place
    int radius, width, height, plane_size;
    int first_cell;  // of its slot
    int stats[3];
};

struct Candidate { Probes probes; int column; };

// Where responses come from: a table of them if `table_width` is not 0, and otherwise the chunk's planes.
struct Source {
    Chunk chunk;
    In<Listing> listings;
    In<short> table;
    int first_row, table_width;

    __device__ bool holds(const Pixel& pixel) const { return table_width || chunk.holds(pixel.frame); }

    __device__ Row locate(int sample, const Pixel& pixel) const {
        if (table_width) return {(int64)(listings[sample].row - first_row) * table_width};
        constexpr int half = 1 << (OFFSET_BITS - 1);
        const View view = chunk.view(pixel.frame);
        const int x = (pixel.x << OFFSET_BITS) + half;
        const int y = (pixel.y << OFFSET_BITS) + half;
        return {chunk.n_coarse ? pixel.frame - chunk.first_frame : view.offset, x, y, pixel.radius, view.width, view.height, view.plane_size};
    }

    // probe.cuh's `response` with no branch: a probe that leaves the frame reads the stored border, which is FAR.
    __device__ int probed(const Row& row, const Probes& probes) const {
        auto read = [&](int offset_x, int offset_y) -> int {
            const unsigned x = min((unsigned)((row.x + offset_x * row.radius) >> OFFSET_BITS), (unsigned)row.width);
            const unsigned y = min((unsigned)((row.y + offset_y * row.radius) >> OFFSET_BITS), (unsigned)row.height);
            return (chunk.planes + row.offset)[probes.plane * row.plane_size + y * (row.width + 1) + x];
        };
        const int at_u = read(probes.ux, probes.uy);
        const int at_v = read(probes.vx, probes.vy);
        return min(max(at_u - (probes.is_value ? PLANE_ZERO : at_v), -MAX_RESPONSE - 1), MAX_RESPONSE);
    }

    // Calls `use(respond)`, where `respond(Row)` is the candidate's response, so the choice is made outside its loops.
    template <class Use> __device__ __forceinline__ void responding(const Candidate& candidate, Use use) const {
        if (table_width) {
            use([&](const Row& row) -> int { return table[row.offset + candidate.column]; });
        } else if (chunk.n_coarse) {
            use([&](const Row& row) {
                const short x = row.x >> OFFSET_BITS;
                const short y = row.y >> OFFSET_BITS;
                return chunk.any_response({chunk.first_frame + (int)row.offset, x, y, (short)row.radius}, candidate.probes);
            });
        } else {
            use([&](const Row& row) { return probed(row, candidate.probes); });
        }
    }
};
#define SOURCE_PARAMETERS CHUNK_PARAMETERS, In<Listing> listings, In<short> table, int first_row, int table_width
#define SOURCE Source{CHUNK, listings, table, first_row, table_width}

// The rows taken from one run: row `first_row + i` is sample `order[position + i * stride]`.
struct alignas(16) Slice { int position, stride, first_row, n_rows; };

// What a block knows of its node. `shifts` says how many times each channel of stats is halved.
struct alignas(16) Facts { uint64 best; int first_feature; float weight; int shifts[3]; };

// Where each array starts in shared memory, in bytes. The slices and then the pivots' rows come last.
constexpr int COUNTS_AT = 0;
constexpr int THRESHOLDS_AT = COUNTS_AT + N_SLOTS * CELLS * sizeof(int);
constexpr int ROWS_AT = THRESHOLDS_AT + CELLS * sizeof(int);
constexpr int FACTS_AT = ROWS_AT + STAGED_ROWS * sizeof(Row);
constexpr int SLICES_AT = FACTS_AT + sizeof(Facts);
static_assert(SLICES_AT == 22560 && sizeof(Slice) == 16 && sizeof(Row) == 48, "the launch counts on these");

__device__ inline Shared<int> counts() { return shared_array<int>(COUNTS_AT); }
__device__ inline Shared<int> thresholds() { return shared_array<int>(THRESHOLDS_AT); }
__device__ inline Shared<Row> staged_rows() { return shared_array<Row>(ROWS_AT); }
__device__ inline Facts& facts() { return shared_array<Facts>(FACTS_AT)[0]; }
__device__ inline Shared<Slice> slices() { return shared_array<Slice>(SLICES_AT); }

__device__ inline int whole_root(int count) {
    const int root = (int)sqrtf((float)count);
    return root - ((int64)root * root > count) + ((int64)(root + 1) * (root + 1) <= count);
}

// Chooses the rows, as gpuforest/backends/reference/screening.py explains. One whole warp calls this.
// A slice after the last marks the end of the rows.
__device__ __forceinline__ void choose_rows(const Search& search, const OpenNode& node, int round_number) {
    const int round_rows = search.rounds[round_number].n_rows;
    const bool is_sampled = node.n_samples > round_rows;
    int all_shares = 0;
    if (is_sampled) {
        ROLLED for (int i = threadIdx.x; i < node.n_runs; i += WARP) all_shares += whole_root(search.runs[node.first_run + i].count);
        all_shares = sum_over_warp(all_shares);
    }
    int n_rows = 0;
    ROLLED for (int first = 0; first <= node.n_runs; first += WARP) {
        const int i = first + threadIdx.x;
        const Run run = i < node.n_runs ? search.runs[node.first_run + i] : Run{};
        int stride = 1;
        int phase = 0;
        int taken = run.count;
        if (is_sampled && i < node.n_runs) {
            const int quota = ((int64)round_rows * whole_root(run.count) + all_shares - 1) / all_shares;
            stride = max((int)(((unsigned)run.count + quota / 2) / quota), 1);
            phase = below(derive(derive(derive(node.key, SUBSAMPLE), round_number), run.stratum), stride);
            taken = (run.count - phase - 1) / stride + 1;
        }
        const Running rows = scan_lanes(taken);
        if (i <= node.n_runs) slices()[i] = {run.position + phase, stride, n_rows + (int)rows.before, taken};
        n_rows += rows.total;
    }
}

// Every thread of the block makes one alike, and calls each method that has a barrier.
struct NodeRows {
    const Search& search;
    int number, round_number, n_runs, n_rows;
    Round round;
    int first_staged = -STAGED_ROWS;

    // Barriers come before and after.
    __device__ __forceinline__ NodeRows(const Search& search, int number, int round_number)
        : search(search), number(number), round_number(round_number), round(search.rounds[round_number]) {
        const OpenNode node = search.open_nodes[number];
        n_runs = node.n_runs;
        __syncthreads();
        if (threadIdx.x < WARP) choose_rows(search, node, round_number);
        if (const int channel = blockDim.x - 1 - threadIdx.x; channel < (search.has_gradients() ? 3 : 1)) {
            int64 total = 0;
            ROLLED for (int run = node.first_run; run < node.first_run + n_runs; ++run) {
                total += search.totals[(int64)run * search.n_channels + (channel == GRADIENT ? GRADIENT_SIZE : channel)];
            }
            facts().shifts[channel] = 64 - __clzll(total >> SUM_BITS);
            if (channel == WEIGHT) {
                facts().weight = search.has_gradients() ? 1.0f : (float)total;
                facts().first_feature = search.first_feature(node.key);
                facts().best = 0;
            }
        }
        __syncthreads();
        n_rows = slices()[n_runs].first_row;
    }

    __device__ int run_of(int row) const {
        int run = 0;
        ROLLED for (int left = n_runs; left > 1; left -= left / 2) {
            if (slices()[run + left / 2].first_row <= row) run += left / 2;
        }
        return run;
    }

    __device__ int sample(int row, int run) const {
        const Slice slice = slices()[run];
        return search.order[slice.position + (row - slice.first_row) * slice.stride];
    }

    // The row whose responses help to set a bin's thresholds.
    __device__ int pivot_row(int bin) const { return (int)((2 * bin + 1ll) * n_rows / (2 * round.n_bins)); }

    __device__ Shared<Row> pivot_rows() const {
        return shared_array<Row>(SLICES_AT + (search.n_strata + 1) * sizeof(Slice));
    }

    // A candidate's place among those of the first round.
    __device__ int original(int place) const {
        return round_number ? search.survivors[search.survivors_of(number, round_number) + place] : place;
    }

    __device__ Feature feature(int place) const { return search.features[facts().first_feature + original(place)]; }

    // A table's columns are the candidates of the launch's first round.
    __device__ Candidate candidate(int place, int n_planes) const {
        const int column = original(place);
        const Feature own = search.features[facts().first_feature + column];
        return {probes_of(own.ux, own.uy, own.vx, own.vy, n_planes), search.first_round ? place : column};
    }

    // A row whose frame is in another chunk has no stats, and its probes read the chunk's first value.
    __device__ __forceinline__ Row row_at(int row, const Source& source) const {
        const int run = run_of(row);
        const int own = sample(row, run);
        const Pixel pixel = search.pixels[own];
        if (!source.holds(pixel)) return {};
        Row found = source.locate(own, pixel);
        found.first_cell = run % N_SLOTS * CELLS;
        UNROLLED for (int channel = 0; channel < 3; ++channel) {
            if (channel != WEIGHT && !search.has_gradients()) break;
            const int halvings = facts().shifts[channel];
            const int stat = search.stats[(int64)own * search.n_channels + channel];
            found.stats[channel] = (stat + (1 << halvings >> 1)) >> halvings;
        }
        return found;
    }

    // Copies the rows from `first` on to shared memory, and those of `n_pivots` bins. A barrier comes after.
    __device__ __forceinline__ void stage(int first, const Source& source, int n_pivots = 0) {
        first_staged = first;
        const int n_staged = min(STAGED_ROWS, n_rows - first);
        ROLLED for (int i = threadIdx.x; i < n_staged + n_pivots; i += blockDim.x) {
            Row& place = i < n_staged ? staged_rows()[i] : pivot_rows()[i - n_staged];
            place = row_at(i < n_staged ? first + i : pivot_row(min(i - n_staged, round.n_bins - 1)), source);
        }
        __syncthreads();
    }
};
