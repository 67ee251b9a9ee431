// The CRC-32 of zlib, sixteen bytes at a time, since reading a large model is most of the time to start.
#pragma once
#include <cstddef>
#include <cstdint>

namespace gpuforest {

class Checksum {
public:
    Checksum() {
        for (uint32_t byte = 0; byte < 256; ++byte) {
            uint32_t rest = byte;
            for (auto& table : tables_) {
                for (int bit = 0; bit < 8; ++bit) rest = (rest >> 1) ^ (rest & 1 ? POLYNOMIAL : 0);
                table[byte] = rest;
            }
        }
    }

    void add(const void* data, size_t size) {
        const auto* bytes = static_cast<const unsigned char*>(data);
        uint32_t state = state_;
        for (; size >= STRIDE; size -= STRIDE, bytes += STRIDE) {
            uint32_t next = 0;
            for (int i = 4; i < STRIDE; ++i) next ^= tables_[STRIDE - 1 - i][bytes[i]];
            for (int i = 0; i < 4; ++i) next ^= tables_[STRIDE - 1 - i][bytes[i] ^ (state >> 8 * i & 255)];
            state = next;
        }
        for (size_t i = 0; i < size; ++i) state = (state >> 8) ^ tables_[0][bytes[i] ^ (state & 255)];
        state_ = state;
    }

    uint32_t value() const { return ~state_; }

private:
    static constexpr uint32_t POLYNOMIAL = 0xEDB88320;
    static constexpr int STRIDE = 16;

    uint32_t tables_[STRIDE][256];  // what a byte adds when so many bytes follow it
    uint32_t state_ = ~0u;
};

}  // namespace gpuforest
