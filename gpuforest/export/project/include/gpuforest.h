/* Labels every pixel of a depth image with a model that `gpuforest export` wrote, exactly as Python does.
 *
 * A function that fails returns NULL or -1, and gpuforest_error() then says why. */
#ifndef GPUFOREST_H
#define GPUFOREST_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The label of a pixel that has no reading. */
#define GPUFOREST_NO_LABEL 255

/* A model never changes, so any number of threads and labellers may share it. */
typedef struct gpuforest_model gpuforest_model;

/* A labeller holds the threads and the memory for one camera's frames. It takes one frame at a time. */
typedef struct gpuforest_labeller gpuforest_labeller;

typedef struct gpuforest_camera {
    int width;
    int height;
    double focal_px;
    double depth_unit_m; /* what one count measures; 0 means that integers are millimetres, and floats metres */
} gpuforest_camera;

/* Why the last call that failed on this thread did so. The text lasts until another fails. */
const char* gpuforest_error(void);

/* Reads model.bin. A file that is cut short or damaged is refused. */
gpuforest_model* gpuforest_load_model(const char* path);

/* Its labellers go on working. */
void gpuforest_free_model(gpuforest_model* model);

/* Classes are numbered from 0. Each has the value that its pixels get as their label, and a name in UTF-8. */
int gpuforest_class_count(const gpuforest_model* model);
int gpuforest_class_value(const gpuforest_model* model, int number);
const char* gpuforest_class_name(const gpuforest_model* model, int number);

/* `threads` counts the caller's own, and 0 gives one for each core. Their number changes no label. */
gpuforest_labeller* gpuforest_new_labeller(const gpuforest_model* model, const gpuforest_camera* camera, int threads);
void gpuforest_free_labeller(gpuforest_labeller* labeller);

/* Labels one frame and returns 0. It allocates nothing.
 *
 * Each array holds width * height values, row after row with no gaps. A depth of 0 or 65535 is no reading.
 * `confidence` may be NULL. Otherwise it gets the probability of each pixel's label, or 0 where there is none. */
int gpuforest_label(gpuforest_labeller* labeller, const uint16_t* depth, uint8_t* labels, float* confidence);

/* The same for float depth, in which NaN, infinity and negative numbers are no reading either. */
int gpuforest_label_float(gpuforest_labeller* labeller, const float* depth, uint8_t* labels, float* confidence);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
