// The C interface: it checks the arguments, and turns exceptions into messages.
#include "gpuforest.h"

#include <cstdio>
#include <cstring>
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

struct Encoding {
    const char* name;
    gpuforest::Picture layout;
};

constexpr Encoding ENCODINGS[] = {
    {"rgb8", {nullptr, 3, 1, 0, 1, 2}},
    {"bgr8", {nullptr, 3, 1, 2, 1, 0}},
    {"rgba8", {nullptr, 4, 1, 0, 1, 2}},
    {"bgra8", {nullptr, 4, 1, 2, 1, 0}},
    {"rgb16", {nullptr, 3, 2, 0, 1, 2}},
    {"mono8", {nullptr, 1, 1, 0, 0, 0}},
    {"mono16", {nullptr, 1, 2, 0, 0, 0}},
};

gpuforest::Picture layout_of(const char* encoding) {
    for (const Encoding& each : ENCODINGS) {
        if (std::strcmp(given("an image's encoding", encoding), each.name) == 0) return each.layout;
    }
    std::string message = std::string("the encoding is '") + encoding + "'; give one of";
    for (const Encoding& each : ENCODINGS) message += std::string(" ") + each.name;
    throw std::invalid_argument(message);
}

gpuforest::Picture picture_of(const char* name, const gpuforest_image& image, const gpuforest::Looks& looks) {
    if (!looks.is_needed) return {};
    if (!image.pixels) throw std::invalid_argument(std::string("the model needs ") + name + "; give it to gpuforest_label_frame");
    gpuforest::Picture picture = layout_of(image.encoding);
    picture.bytes = static_cast<const uint8_t*>(image.pixels);
    return picture;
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

int gpuforest_needs(const gpuforest_model* model) {
    return or_else(-1, [&] {
        const gpuforest::Model& own = *given("model", model)->shared;
        return own.needs_depth * GPUFOREST_DEPTH | own.colour.is_needed * GPUFOREST_COLOUR | own.infrared.is_needed * GPUFOREST_INFRARED;
    });
}

gpuforest_labeller* gpuforest_new_labeller(const gpuforest_model* model, const gpuforest_camera* camera, int threads) {
    return or_else<gpuforest_labeller*>(nullptr, [&] {
        given("model", model);
        given("camera", camera);
        within("the width", camera->width, 1, MAX_SIDE_PX);
        within("the height", camera->height, 1, MAX_SIDE_PX);
        if (model->shared->needs_depth) within("the focal length, in pixels,", camera->focal_px, 1, 1e6);
        if (camera->depth_unit_m != 0) within("the depth unit, in metres,", camera->depth_unit_m, 1e-6, 1e4);
        within("the number of threads", threads, 0, MAX_THREADS);
        const int n_cores = gpuforest::min<int>(gpuforest::max(std::thread::hardware_concurrency(), 1u), MAX_THREADS);
        return new gpuforest_labeller{gpuforest::Labeller(model->shared, *camera, threads ? threads : n_cores)};
    });
}

void gpuforest_free_labeller(gpuforest_labeller* labeller) { delete labeller; }

int gpuforest_pixel_bytes(const char* encoding) {
    return or_else(-1, [&] {
        const gpuforest::Picture layout = layout_of(encoding);
        return layout.n_components * layout.component_bytes;
    });
}

int gpuforest_label_frame(gpuforest_labeller* labeller, const gpuforest_frame* frame, uint8_t* labels, float* confidence) {
    return or_else(-1, [&] {
        const gpuforest::Model& model = given("labeller", labeller)->own.model();
        if (!given("frame", frame)->float_depth && model.needs_depth) given("depth", frame->depth);
        gpuforest::Pictures pictures = {picture_of("colour", frame->colour, model.colour), picture_of("infrared", frame->infrared, model.infrared)};
        pictures.infrared.green = pictures.infrared.blue = pictures.infrared.red;  // it is grey, however it is stored
        labeller->own.label(*frame, pictures, given("labels", labels), confidence);
        return 0;
    });
}

int gpuforest_label(gpuforest_labeller* labeller, const uint16_t* depth, uint8_t* labels, float* confidence) {
    const gpuforest_frame frame = {depth, nullptr, {}, {}};
    return gpuforest_label_frame(labeller, &frame, labels, confidence);
}

int gpuforest_label_float(gpuforest_labeller* labeller, const float* depth, uint8_t* labels, float* confidence) {
    const gpuforest_frame frame = {nullptr, depth, {}, {}};
    return gpuforest_label_frame(labeller, &frame, labels, confidence);
}
