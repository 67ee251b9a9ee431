/* Uses the exported library from C, in the ways that the program `label` does not. */
#include <gpuforest.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* confidence MODEL WIDTH HEIGHT FOCAL UNIT TYPE: one frame on stdin; its labels and confidence on stdout. */
static int write_confidence(char** words) {
    const gpuforest_camera camera = {atoi(words[1]), atoi(words[2]), atof(words[3]), atof(words[4])};
    const int is_float = strcmp(words[5], "float32") == 0;
    const size_t count = (size_t)camera.width * camera.height;
    gpuforest_model* model = gpuforest_load_model(words[0]);
    gpuforest_labeller* labeller = gpuforest_new_labeller(model, &camera, 2);
    gpuforest_free_model(model);
    void* depth = calloc(count, is_float ? 4 : 2);
    uint8_t* labels = malloc(count);
    float* confidence = calloc(count, sizeof(float));
    int status = fread(depth, is_float ? 4 : 2, count, stdin) != count;
    status |= is_float ? gpuforest_label_float(labeller, depth, labels, confidence)
                       : gpuforest_label(labeller, depth, labels, confidence);
    if (status) {
        fputs(gpuforest_error(), stderr);
    } else {
        fwrite(labels, 1, count, stdout);
        fwrite(confidence, sizeof(float), count, stdout);
    }
    free(confidence);
    free(labels);
    free(depth);
    gpuforest_free_labeller(labeller);
    return status ? 2 : 0;
}

/* open MODEL...: a line for each file, with why it was refused, or "labelled" once it has labelled a frame. */
static int open_each(char** paths) {
    enum { WIDTH = 23, HEIGHT = 17 };
    const gpuforest_camera camera = {WIDTH, HEIGHT, 300, 0};
    uint16_t depth[WIDTH * HEIGHT];
    uint8_t labels[WIDTH * HEIGHT];
    float confidence[WIDTH * HEIGHT];
    for (int i = 0; i < WIDTH * HEIGHT; ++i) depth[i] = i % 19 ? 900 + i % 7 * i : 0;
    const gpuforest_frame frame = {depth, NULL, {depth, "mono8"}, {depth, "mono16"}};
    for (; *paths; ++paths) {
        gpuforest_model* model = gpuforest_load_model(*paths);
        gpuforest_labeller* labeller = model ? gpuforest_new_labeller(model, &camera, 1) : NULL;
        const int has_failed = !labeller || gpuforest_label_frame(labeller, &frame, labels, NULL) ||
                               gpuforest_label_frame(labeller, &frame, labels, confidence);
        puts(has_failed ? gpuforest_error() : "labelled");
        gpuforest_free_labeller(labeller);
        gpuforest_free_model(model);
    }
    return 0;
}

static void report(int has_failed) { puts(has_failed ? gpuforest_error() : "no failure"); }

/* misuse MODEL: a line for each wrong call. */
static int misuse(const char* path) {
    const gpuforest_camera camera = {1, 1, 100, 0};
    const gpuforest_camera bad_unit = {1, 1, 100, -1};
    gpuforest_model* model = gpuforest_load_model(path);
    gpuforest_labeller* labeller = gpuforest_new_labeller(model, &camera, 1);
    uint16_t depth = 1000;
    uint8_t label;
    report(!gpuforest_load_model(NULL));
    report(gpuforest_class_count(NULL) == -1);
    report(gpuforest_class_value(model, -1) == -1);
    report(!gpuforest_class_name(model, gpuforest_class_count(model)));
    report(!gpuforest_new_labeller(model, NULL, 1));
    report(!gpuforest_new_labeller(model, &bad_unit, 1));
    report(gpuforest_label(NULL, &depth, &label, NULL) == -1);
    report(gpuforest_label_float(labeller, NULL, &label, NULL) == -1);
    report(gpuforest_label(labeller, &depth, NULL, NULL) == -1);
    report(gpuforest_label(labeller, &depth, &label, NULL) == -1);
    gpuforest_free_labeller(labeller);
    gpuforest_free_model(model);
    return 0;
}

int main(int count, char** words) {
    if (count == 8 && strcmp(words[1], "confidence") == 0) return write_confidence(words + 2);
    if (count == 3 && strcmp(words[1], "misuse") == 0) return misuse(words[2]);
    return count > 2 && strcmp(words[1], "open") == 0 ? open_each(words + 2) : 1;
}
