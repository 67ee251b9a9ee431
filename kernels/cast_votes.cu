// From the MLP's outputs to class probabilities, and a vote for each joint. A thread owns a sample.
#include "bodies.cuh"
#include "threads.cuh"

extern "C" __global__ void cast_votes(
    In<float> outputs, int n_outputs, In<int> places, In<float> areas_m2, In<int> counts, int n_zones, int room,
    In<unsigned short> depth, int width, In<float> rays, In<float> part_weights, int n_classes, int n_joints,
    Out<float> proba, Out<float> table
) {
    const int sample = thread_number();
    const int zone = sample / room;
    if (zone >= n_zones || sample % room >= counts[zone]) return;
    const int scores = sample * n_outputs;
    const int offsets = scores + n_classes;
    const int log_spreads = offsets + 3 * n_joints;

    float best = outputs[scores];
    for (int k = 1; k < n_classes; ++k) best = fmaxf(best, outputs[scores + k]);
    float total = 0;
    for (int k = 0; k < n_classes; ++k) total += exponential(outputs[scores + k] - best);
    for (int k = 0; k < n_classes; ++k) proba[sample * n_classes + k] = exponential(outputs[scores + k] - best) / total;

    const int place = places[sample];
    const float z_m = depth[place] / 1000.0f;
    const Point point = {rays[place % width] * z_m, rays[width + place / width] * z_m, z_m};
    for (int joint = 0; joint < n_joints; ++joint) {
        float weight = 0;
        for (int k = 0; k < n_classes; ++k) weight += proba[sample * n_classes + k] * part_weights[k * n_joints + joint];
        const float spread = exponential(fminf(outputs[log_spreads + joint], LARGEST_LOG_SPREAD));
        const int at = (zone * n_joints + joint) * VOTE_FIELDS * room + sample % room;
        table[at + X * room] = point.x + OFFSET_UNIT_M * outputs[offsets + 3 * joint + X];
        table[at + Y * room] = point.y + OFFSET_UNIT_M * outputs[offsets + 3 * joint + Y];
        table[at + Z * room] = point.z + OFFSET_UNIT_M * outputs[offsets + 3 * joint + Z];
        table[at + SPREAD * room] = LEAST_SPREAD_M + SPREAD_UNIT_M * spread;
        table[at + VOTE_WEIGHT * room] = weight * areas_m2[sample] + LEAST_WEIGHT_M2;
    }
}
