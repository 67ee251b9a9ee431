/* Labels every pixel of a frame with a model that `gpuforest export` wrote, exactly as Python does.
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
    double focal_px; /* not read if the model needs no depth */
    double depth_unit_m; /* what one count measures; 0 means that integers are millimetres, and floats metres */
} gpuforest_camera;

/* Aligned with the depth, pixel for pixel. */
typedef struct gpuforest_image {
    const void* pixels;
    const char* encoding; /* as ROS names it: rgb8, bgr8, rgba8, bgra8, rgb16, mono8 or mono16 */
} gpuforest_image;

/* Give one kind of depth. What the model does not need is not read, and may be NULL. */
typedef struct gpuforest_frame {
    const uint16_t* depth;
    const float* float_depth;
    gpuforest_image colour;
    gpuforest_image infrared;
} gpuforest_frame;

enum { GPUFOREST_DEPTH = 1, GPUFOREST_COLOUR = 2, GPUFOREST_INFRARED = 4 };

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

/* What a frame must have: the sum of some of GPUFOREST_DEPTH, GPUFOREST_COLOUR and GPUFOREST_INFRARED. */
int gpuforest_needs(const gpuforest_model* model);

/* The size of one pixel of an encoding. */
int gpuforest_pixel_bytes(const char* encoding);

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

/* The same for any model, including one that needs colour or infrared. */
int gpuforest_label_frame(gpuforest_labeller* labeller, const gpuforest_frame* frame, uint8_t* labels, float* confidence);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
