// The C interface: it checks the arguments, and turns exceptions into messages.
#include "gpuforest.h"

#include <cstdio>
#include <new>
#include <stdexcept>

#include "labeller.h"

struct gpuforest_model {
    std::shared_ptr<const gpuforest::Model> shared;
};

struct gpuforest_labeller {
    gpuforest::Labeller own;
};

namespace {

constexpr int MAX_SIDE_PX = 8192;
constexpr int MAX_THREADS = 1024;

thread_local char last_error[1024];

template <class Result, class Work> Result or_else(Result failure, const Work& work) {
    try {
        return work();
    } catch (const std::bad_alloc&) {
        std::snprintf(last_error, sizeof(last_error), "out of memory");
    } catch (const std::exception& error) {
        std::snprintf(last_error, sizeof(last_error), "%s", error.what());
    }
    return failure;
}

template <class T> T* given(const char* name, T* pointer) {
    if (!pointer) throw std::invalid_argument(std::string(name) + " is NULL");
    return pointer;
}

template <class T> T within(const char* name, T value, double low, double high) {
    if (value >= low && value <= high) return value;
    char message[200];
    std::snprintf(message, sizeof(message), "%s is %g; it must be from %.7g to %.7g", name, (double)value, low, high);
    throw std::invalid_argument(message);
}

int class_number(const gpuforest_model* model, int number) {
    return within("the class's number", number, 0, given("model", model)->shared->n_classes() - 1);
}

template <class Stored> int label(gpuforest_labeller* labeller, const Stored* depth, uint8_t* labels, float* confidence) {
    return or_else(-1, [&] {
        given("labeller", labeller)->own.label(given("depth", depth), given("labels", labels), confidence);
        return 0;
    });
}

}  // namespace

const char* gpuforest_error(void) { return last_error; }

gpuforest_model* gpuforest_load_model(const char* path) {
    return or_else<gpuforest_model*>(nullptr, [&] {
        return new gpuforest_model{std::make_shared<gpuforest::Model>(gpuforest::read_model(given("path", path)))};
    });
}

void gpuforest_free_model(gpuforest_model* model) { delete model; }

int gpuforest_class_count(const gpuforest_model* model) {
    return or_else(-1, [&] { return given("model", model)->shared->n_classes(); });
}

int gpuforest_class_value(const gpuforest_model* model, int number) {
    return or_else(-1, [&] { return given("model", model)->shared->class_values[class_number(model, number)]; });
}

const char* gpuforest_class_name(const gpuforest_model* model, int number) {
    return or_else<const char*>(nullptr, [&] {
        return given("model", model)->shared->class_names[class_number(model, number)].c_str();
    });
}

gpuforest_labeller* gpuforest_new_labeller(const gpuforest_model* model, const gpuforest_camera* camera, int threads) {
    return or_else<gpuforest_labeller*>(nullptr, [&] {
        given("model", model);
        given("camera", camera);
        within("the width", camera->width, 1, MAX_SIDE_PX);
        within("the height", camera->height, 1, MAX_SIDE_PX);
        within("the focal length, in pixels,", camera->focal_px, 1, 1e6);
        if (camera->depth_unit_m != 0) within("the depth unit, in metres,", camera->depth_unit_m, 1e-6, 1e4);
        within("the number of threads", threads, 0, MAX_THREADS);
        const int n_cores = gpuforest::min<int>(gpuforest::max(std::thread::hardware_concurrency(), 1u), MAX_THREADS);
        return new gpuforest_labeller{gpuforest::Labeller(model->shared, *camera, threads ? threads : n_cores)};
    });
}

void gpuforest_free_labeller(gpuforest_labeller* labeller) { delete labeller; }

int gpuforest_label(gpuforest_labeller* labeller, const uint16_t* depth, uint8_t* labels, float* confidence) {
    return label(labeller, depth, labels, confidence);
}

int gpuforest_label_float(gpuforest_labeller* labeller, const float* depth, uint8_t* labels, float* confidence) {
    return label(labeller, depth, labels, confidence);
}
