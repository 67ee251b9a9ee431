// Each sample's code: its own features, and its cell of two of the U-Net's maps. A thread owns an entry.
#include "threads.cuh"
#include "unet.cuh"

extern "C" __global__ void read_codes(
    In<int> counts, int n_zones, int room, In<int> cells, In<float> own_features, In<float> fine, int fine_side,
    int fine_width, In<float> coarse, int coarse_side, int coarse_width, Out<float> codes
) {
    const int code_length = N_OWN_FEATURES + fine_width + coarse_width;
    const int entry = thread_number();
    const int sample = entry / code_length;
    const int zone = sample / room;
    if (zone >= n_zones || sample % room >= counts[zone]) return;

    const auto cell_in = [&](int side) {
        return (zone * side + cells[2 * sample] * side / CROP_CELLS) * side + cells[2 * sample + 1] * side / CROP_CELLS;
    };
    const int k = entry % code_length - N_OWN_FEATURES;
    if (k < 0) {
        codes[entry] = own_features[(sample + 1) * N_OWN_FEATURES + k];
    } else if (k < fine_width) {
        codes[entry] = fine[cell_in(fine_side) * fine_width + k];
    } else {
        codes[entry] = coarse[cell_in(coarse_side) * coarse_width + k - fine_width];
    }
}
