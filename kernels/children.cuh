// What a split node's two children hold, from the sides that mark_sides found.
#pragma once
#include "levels.cuh"
#include "scans.cuh"

// What a node adds to the level below: splits, and the open nodes, runs and samples of its children.
enum Count { SPLITS, OPEN_NODES, RUNS, SAMPLES, N_COUNTS };

// A bit for each position in the order that goes right, and the running sums of the words' counts.
struct Sides {
    In<unsigned> bits;
    TiledSums rights;

    __device__ bool is_right(int position) const { return bits[position / WARP] >> position % WARP & 1; }

    __device__ int rights_before(int position) const {
        return rights.before(position / WARP) + __popc(bits[position / WARP] & ((1u << position % WARP) - 1));
    }
};
#define SIDES_PARAMETERS \
    In<unsigned> right_bits, In<unsigned> rights_within, In<unsigned> rights_totals, int rights_tiles, int rights_tile_bits
// Every thread must make this.
#define SIDES Sides{right_bits, tiled_sums(rights_within, rights_totals, rights_tiles, rights_tile_bits, 0)}

struct Child { int n_runs, n_samples; int64 weight; bool is_open; };

struct Parents {
    In<Run> runs;
    In<int64> totals;
    int n_channels;
    Sides sides;
    In<int64> right_totals;
    int fewest_runs;
    int64 least_weight;

    __device__ int count(int number, int side) const {
        const Run run = runs[number];
        const int right = sides.rights_before(run.position + run.count) - sides.rights_before(run.position);
        return side ? right : run.count - right;
    }

    __device__ int64 total(int run, int side, int channel) const {
        const int64 at = (int64)run * n_channels + channel;
        return side ? right_totals[at] : totals[at] - right_totals[at];
    }

    __device__ Child child(const OpenNode& node, int side) const {
        Child child = {0, 0, 0, false};
        for (int run = node.first_run; run < node.first_run + node.n_runs; ++run) {
            const int n_samples = count(run, side);
            child.n_runs += n_samples > 0;
            child.n_samples += n_samples;
            child.weight += total(run, side, WEIGHT);
        }
        child.is_open = child.n_runs >= fewest_runs && child.n_samples > 1 && child.weight >= least_weight;
        return child;
    }
};
#define PARENT_PARAMETERS                                                                                \
    In<OpenNode> open_nodes, int n_nodes, In<Run> runs, In<int64> totals, int n_channels, In<float> gains, \
    SIDES_PARAMETERS, In<int64> right_totals, int fewest_runs, int64 least_weight
// Every thread must make this.
#define PARENTS Parents{runs, totals, n_channels, SIDES, right_totals, fewest_runs, least_weight}
