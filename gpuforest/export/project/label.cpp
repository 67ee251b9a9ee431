// Labels the frames on stdin, until it ends. It exits with 2 on bad usage or input.
#include <gpuforest.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

const char* const USAGE =
    "usage: label MODEL WIDTH HEIGHT FOCAL [THREADS]\n"
    "Reads frames of little-endian 16-bit millimetres on stdin, and writes one byte a pixel on stdout.\n"
    "FOCAL is in pixels. By default there is one thread for each core.\n";

double number(const std::string& name, const char* text) {
    char* end = nullptr;
    const double value = std::strtod(text, &end);
    if (end == text || *end != '\0') throw std::runtime_error(name + " is '" + text + "'; give a number");
    return value;
}

int whole_number(const std::string& name, const char* text) {
    const double value = number(name, text);
    if (value >= INT_MIN && value <= INT_MAX && value == static_cast<int>(value)) return static_cast<int>(value);
    throw std::runtime_error(name + " is '" + text + "'; give a whole number");
}

template <class T> std::unique_ptr<T, void (*)(T*)> owned(T* made, void (*release)(T*)) {
    if (!made) throw std::runtime_error(gpuforest_error());
    return {made, release};
}

// False at the end of the input.
bool read_frame(std::vector<uint16_t>& depth) {
    const size_t size = depth.size() * sizeof(uint16_t);
    const size_t found = std::fread(depth.data(), 1, size, stdin);
    if (std::ferror(stdin)) throw std::runtime_error(std::string("stdin: ") + std::strerror(errno));
    if (found == 0 || found == size) return found == size;
    throw std::runtime_error(
        "stdin ends " + std::to_string(found) + " bytes into a frame of " + std::to_string(size) + "; check WIDTH and HEIGHT"
    );
}

void label_frames(const char* path, const gpuforest_camera& camera, int threads) {
    const auto model = owned(gpuforest_load_model(path), gpuforest_free_model);
    const auto labeller = owned(gpuforest_new_labeller(model.get(), &camera, threads), gpuforest_free_labeller);
    std::vector<uint16_t> depth(camera.width * camera.height);
    std::vector<uint8_t> labels(depth.size());
    while (read_frame(depth)) {
        if (gpuforest_label(labeller.get(), depth.data(), labels.data(), nullptr) != 0) {
            throw std::runtime_error(gpuforest_error());
        }
        if (std::fwrite(labels.data(), 1, labels.size(), stdout) != labels.size() || std::fflush(stdout) != 0) {
            throw std::runtime_error(std::string("stdout: ") + std::strerror(errno));
        }
    }
}

}  // namespace

int main(int count, char** arguments) {
    if (count == 2 && (std::strcmp(arguments[1], "--help") == 0 || std::strcmp(arguments[1], "-h") == 0)) {
        std::fputs(USAGE, stdout);
        return 0;
    }
    if (count != 5 && count != 6) {
        std::fputs(USAGE, stderr);
        return 2;
    }
    try {
        const gpuforest_camera camera = {
            whole_number("WIDTH", arguments[2]), whole_number("HEIGHT", arguments[3]), number("FOCAL", arguments[4]), 0};
        label_frames(arguments[1], camera, count == 6 ? whole_number("THREADS", arguments[5]) : 0);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 2;
    }
}
