#include "model.h"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "checksum.h"

namespace gpuforest {
namespace {

constexpr char MAGIC[] = "gpuforest export";
constexpr uint32_t FORMAT_VERSION = 2;
constexpr int MAX_TREES = 65535;  // 16-bit values sum in 32 bits
constexpr int MOST_STEPS = 255;
constexpr int CERTAIN = 1 << 22;

// Reads a file's fields in order, straight into their places.
class Reader {
public:
    explicit Reader(const std::string& path) : path_(path), file_(std::fopen(path.c_str(), "rb")) {
        if (!file_ || std::fseek(file_.get(), 0, SEEK_END) != 0) fail_to_read();
        n_unread_ = std::ftell(file_.get());
        std::rewind(file_.get());
        char magic[sizeof(MAGIC) - 1] = {};
        read(magic, min<uint64>(sizeof(magic), n_unread_));
        if (std::memcmp(magic, MAGIC, sizeof(magic)) != 0) {
            throw std::runtime_error(path + " is not an exported model; make one with `gpuforest export`");
        }
        version_ = number<uint32_t>();
        if (version_ < 1 || version_ > FORMAT_VERSION) {
            throw std::runtime_error(
                path + " has format " + std::to_string(version_) + ", and this library reads formats up to " +
                std::to_string(FORMAT_VERSION) + "; build the library that was exported with it"
            );
        }
    }

    uint32_t version() const { return version_; }

    template <class T> T number() {
        T value;
        read(&value, sizeof(T));
        return value;
    }

    template <class T> std::vector<T> array() {
        const uint64 count = number<uint32_t>();
        require(count * sizeof(T) <= n_unread_, "it is cut short");
        require(count <= INT_MAX, "an array is too long");
        std::vector<T> values(count);
        read(values.data(), count * sizeof(T));
        return values;
    }

    void finish() {
        const uint32_t found = checksum_.value();
        require(number<uint32_t>() == found && n_unread_ == 0, "its checksum is wrong");
    }

    void require(bool holds, const char* fault) const {
        if (!holds) throw std::runtime_error(path_ + " is damaged: " + fault);
    }

private:
    struct Closer {
        void operator()(std::FILE* file) const { std::fclose(file); }
    };

    void read(void* out, size_t size) {
        const bool is_whole = size <= n_unread_ && (size == 0 || std::fread(out, size, 1, file_.get()) == 1);
        if (std::ferror(file_.get())) fail_to_read();
        require(is_whole, "it is cut short");
        checksum_.add(out, size);
        n_unread_ -= size;
    }

    [[noreturn]] void fail_to_read() const {
        const char* reason = std::strerror(errno);
        throw std::runtime_error(path_ + ": " + reason);
    }

    std::string path_;
    Checksum checksum_;
    std::unique_ptr<std::FILE, Closer> file_;
    uint64 n_unread_ = 0;
    uint32_t version_ = 0;
};

template <class T> bool all_within(const std::vector<T>& values, int low, int high) {
    return std::all_of(values.begin(), values.end(), [&](T value) { return low <= value && value <= high; });
}

Trees read_trees(Reader& reader, size_t n_outputs) {
    Trees trees;
    trees.n_outputs = (int)min<size_t>(n_outputs, NO_LABEL + 1);
    trees.reach = reader.number<int32_t>();
    trees.is_scored = reader.number<int32_t>();
    trees.roots = reader.array<int>();
    trees.nodes = reader.array<Node>();
    trees.values = reader.array<short>();
    return trees;
}

// A child lies after its parent and in the same tree, so every walk ends.
void check_nodes(const Reader& reader, const Trees& trees, int n_planes) {
    const int n_trees = (int)trees.roots.size();
    const int n_nodes = (int)trees.nodes.size();
    const int n_rows = (int)trees.values.size() / trees.padded_outputs();
    reader.require(n_trees >= 1 && n_trees <= MAX_TREES && trees.roots[0] == 0, "its roots are malformed");
    for (int tree = 0; tree < n_trees; ++tree) {
        const int end = tree + 1 < n_trees ? trees.roots[tree + 1] : n_nodes;
        reader.require(trees.roots[tree] < end && end <= n_nodes, "its roots are malformed");
        bool are_linked = true;
        bool have_planes = true;
        for (int number = trees.roots[tree]; number < end; ++number) {
            const Node& node = trees.nodes[number];
            const bool is_leaf = (node.child == 0) & ((unsigned)node.threshold < (unsigned)n_rows);
            are_linked &= is_leaf | ((node.child > number) & (node.child < end - 1));
            have_planes &= probes_of(node.feature.ux, node.feature.uy, 0, 0, n_planes).plane < n_planes;
        }
        reader.require(are_linked, "its nodes do not form trees");
        reader.require(have_planes, "a feature reads a plane that there is not");
    }
}

void check_trees(const Reader& reader, const Trees& trees, const Model& model) {
    const size_t width = trees.padded_outputs();
    const int lowest = trees.is_scored ? SHRT_MIN : 1;
    reader.require(trees.reach >= 1 && trees.reach <= FAR, "its reach is out of range");
    reader.require(trees.values.size() % width == 0, "its values do not fill their rows");
    reader.require(!trees.is_scored || model.softmax_table.size() == LARGEST_GAP + 1, "it has no softmax table");
    bool are_in_range = true;
    for (size_t row = 0; row < trees.values.size(); row += width) {
        for (int k = 0; k < trees.n_outputs; ++k) are_in_range &= trees.values[row + k] >= lowest;
        for (size_t k = trees.n_outputs; k < width; ++k) are_in_range &= trees.values[row + k] == SHRT_MIN;
    }
    reader.require(are_in_range, "a leaf's value is out of range");
    check_nodes(reader, trees, model.n_planes());
}

void check_model(const Reader& reader, const Model& model) {
    const int n_classes = model.n_classes();
    reader.require(model.resolution_m >= 1e-6 && model.resolution_m <= 1e4, "its resolution is out of range");
    reader.require(
        n_classes >= 1 && n_classes <= NO_LABEL && all_within(model.class_values, 0, NO_LABEL - 1) &&
            model.class_names.size() == model.class_values.size(),
        "its classes are malformed"
    );
    reader.require(
        model.shape_planes.size() <= N_SHAPE_PLANES && all_within(model.shape_planes, 0, N_SHAPE_PLANES - 1),
        "it needs a plane that there is not"
    );
    for (const Looks* looks : {&model.colour, &model.infrared}) {
        reader.require(
            looks->planes.size() <= (looks->is_needed ? N_APPEARANCE_PLANES : 0) && all_within(looks->planes, 0, N_APPEARANCE_PLANES - 1),
            "it needs a plane that there is not"
        );
    }
    reader.require(model.colour.stretch.empty() || model.colour.stretch.size() == UINT16_MAX + 1, "its levels are malformed");
    reader.require(model.needs_depth || model.colour.is_needed || model.infrared.is_needed, "it needs no image");
    reader.require(model.box_step_px.focals_px.size() < 128, "its boxes are too large");
    // A cell's readings must sum in 32 bits.
    reader.require(model.shape_cell_px.focals_px.size() < 128, "its cells are too large");
    reader.require(model.stride_px.focals_px.size() <= MOST_STEPS, "its stride is too long");
    reader.require(model.smoothing_radius >= 0 && model.smoothing_radius <= 16 * FAR, "its smoothing is out of range");
    reader.require(
        model.class_weights.size() == model.class_values.size() && all_within(model.class_weights, 0, 1),
        "its classes' weights are malformed"
    );
    reader.require(all_within(model.softmax_table, 1, CERTAIN), "its softmax table is out of range");
    check_trees(reader, model.trees, model);
    if (!model.is_cascade()) return;
    reader.require(
        model.common_classes.size() <= model.class_values.size() && all_within(model.common_classes, 0, n_classes - 1) &&
            model.first_trees.is_scored && model.bar >= 0,
        "its cascade is malformed"
    );
    check_trees(reader, model.first_trees, model);
}

// Each name ends with a zero.
std::vector<std::string> split_names(const std::vector<char>& text) {
    std::vector<std::string> names;
    for (auto start = text.begin(); start != text.end() && names.size() <= NO_LABEL;) {
        const auto end = std::find(start, text.end(), '\0');
        names.emplace_back(start, end);
        start = end + (end != text.end());
    }
    return names;
}

}  // namespace

Model read_model(const std::string& path) {
    Reader reader(path);
    Model model;
    model.resolution_m = reader.number<double>();
    model.class_values = reader.array<uint8_t>();
    model.class_names = split_names(reader.array<char>());
    model.shape_planes = reader.array<uint8_t>();
    model.shape_cell_px = {reader.array<double>()};
    if (reader.version() >= 2) {
        model.needs_depth = reader.number<int32_t>();
        model.colour = {reader.number<int32_t>() != 0, reader.array<uint8_t>()};
        model.infrared = {reader.number<int32_t>() != 0, reader.array<uint8_t>()};
        model.colour.stretch = reader.array<uint16_t>();
        model.box_step_px = {reader.array<double>()};
    }
    model.is_refined = reader.number<int32_t>();
    model.smoothing_radius = reader.number<int32_t>();
    model.stride_px = {reader.array<double>()};
    if (reader.version() >= 2) model.class_weights = reader.array<float>();
    if (model.class_weights.empty()) model.class_weights.assign(model.class_values.size(), 1.0f);
    model.common_classes = reader.array<uint8_t>();
    model.bar = reader.number<int32_t>();
    model.trees = read_trees(reader, model.class_values.size());
    if (model.is_cascade()) model.first_trees = read_trees(reader, model.common_classes.size() + 1);
    model.softmax_table = reader.array<int>();
    reader.finish();
    check_model(reader, model);
    return model;
}

}  // namespace gpuforest
