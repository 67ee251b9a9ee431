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
    "usage: label MODEL WIDTH HEIGHT FOCAL [THREADS] [--colour ENCODING] [--infrared ENCODING]\n"
    "Reads frames on stdin, and writes one byte a pixel on stdout. A frame has those of these that the model\n"
    "needs, in this order: depth, as little-endian 16-bit millimetres; colour, as rgb8; infrared, as mono16.\n"
    "The other encodings are bgr8, rgba8, bgra8, rgb16 and mono8.\n"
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

struct Options {
    std::vector<const char*> words;
    const char* colour = "rgb8";
    const char* infrared = "mono16";
};

Options options_of(int count, char** arguments) {
    Options options;
    for (int i = 1; i < count; ++i) {
        const std::string word = arguments[i];
        const char** encoding = word == "--colour" ? &options.colour : word == "--infrared" ? &options.infrared : nullptr;
        if (!encoding) options.words.push_back(arguments[i]);
        else if (++i < count) *encoding = arguments[i];
        else throw std::runtime_error(word + " needs an encoding");
    }
    return options;
}

// False at the end of the input.
bool read_frame(void* bytes, size_t size) {
    const size_t found = std::fread(bytes, 1, size, stdin);
    if (std::ferror(stdin)) throw std::runtime_error(std::string("stdin: ") + std::strerror(errno));
    if (found == 0 || found == size) return found == size;
    throw std::runtime_error(
        "stdin ends " + std::to_string(found) + " bytes into a frame of " + std::to_string(size) +
        "; check WIDTH and HEIGHT, and that each frame has the images that the model needs"
    );
}

void label_frames(const Options& options, const gpuforest_camera& camera, int threads) {
    const auto model = owned(gpuforest_load_model(options.words[0]), gpuforest_free_model);
    const auto labeller = owned(gpuforest_new_labeller(model.get(), &camera, threads), gpuforest_free_labeller);
    std::vector<uint8_t> labels(camera.width * camera.height);
    auto size_of = [&](int image, const char* encoding) -> size_t {
        const int pixel_bytes = gpuforest_pixel_bytes(encoding);
        if (pixel_bytes < 0) throw std::runtime_error(gpuforest_error());
        return gpuforest_needs(model.get()) & image ? pixel_bytes * labels.size() : 0;
    };
    const size_t colour_at = size_of(GPUFOREST_DEPTH, "mono16");
    const size_t infrared_at = colour_at + size_of(GPUFOREST_COLOUR, options.colour);
    const size_t size = infrared_at + size_of(GPUFOREST_INFRARED, options.infrared);
    std::vector<uint16_t> input((size + 1) / 2);
    const char* bytes = reinterpret_cast<const char*>(input.data());
    const gpuforest_frame frame = {input.data(), nullptr, {bytes + colour_at, options.colour}, {bytes + infrared_at, options.infrared}};
    while (read_frame(input.data(), size)) {
        if (gpuforest_label_frame(labeller.get(), &frame, labels.data(), nullptr) != 0) {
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
    try {
        const Options options = options_of(count, arguments);
        const std::vector<const char*>& words = options.words;
        if (words.size() != 4 && words.size() != 5) {
            std::fputs(USAGE, stderr);
            return 2;
        }
        const gpuforest_camera camera = {whole_number("WIDTH", words[1]), whole_number("HEIGHT", words[2]), number("FOCAL", words[3]), 0};
        label_frames(options, camera, words.size() == 5 ? whole_number("THREADS", words[4]) : 0);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 2;
    }
}
