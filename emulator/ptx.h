// What translated PTX needs. Every register is 64 bits wide, and each instruction reads it as its own type.
#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef float f32;
typedef double f64;
typedef unsigned __int128 u128;
typedef __int128 s128;

// A pointer's top byte numbers the array that it came from, so a stray into a neighbouring array is caught.
#define TAG_SHIFT 56
#define UNCHECKED (254ull << TAG_SHIFT)  // local memory and a module's own variables
#define SHARED (255ull << TAG_SHIFT)
#define ADDRESS(pointer) ((pointer) & ((1ull << TAG_SHIFT) - 1))

typedef struct { u32 x, y, z; } Dim;
extern Dim tid, ntid, ctaid, nctaid;
extern u32 laneid;
extern u64 shared_base, n_instructions;

// Each checks the access. `constant` is a load of what the compiler believes that the kernel never writes.
#define DECLARE_ACCESSES(size)   \
    void* load##size(u64);       \
    void* constant##size(u64);   \
    void* unordered##size(u64);  \
    void* atomic##size(u64);     \
    void store##size(u64, const void*);
DECLARE_ACCESSES(1) DECLARE_ACCESSES(2) DECLARE_ACCESSES(4) DECLARE_ACCESSES(8) DECLARE_ACCESSES(16)

enum { SYNC, VOTE, SHUFFLE, MATCH, REDUCE };
typedef struct { u32 lanes, ballot; const u64* values; } Meeting;
Meeting meet_warp(int kind, u32 mask, u64 value);
u32 meet_block(int site, int vote);  // gives the number of threads that voted true
void fence(void);
_Noreturn void fail(const char* format, ...);

#define INLINE static inline __attribute__((always_inline))
#define BIT_CAST(From, To, value) ((union { From from; To to; }){.from = (value)}.to)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(a, low, high) ((a) != (a) ? 0 : (a) <= (low) ? (low) : (a) >= (high) ? (high) : (a))
#define SATURATE(T, a, low, high) ((a) != (a) ? 0 : (a) <= (low) ? (T)(low) : (a) >= (high) ? (T)(high) : (T)(a))
#define CARRYING(U, a, b, c) ({ const u128 sum = (u128)(U)(a) + (U)(b) + (c); carry = sum >> 8 * sizeof(U); sum; })
#define LOW_BITS(n) ((n) >= 64 ? ~0ull : (1ull << (n)) - 1)

INLINE u32 flush_denormal(u32 bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }

static inline u64 reverse_bits(u64 bits, int width) {
    u64 reversed = 0;
    for (int i = 0; i < width; ++i) reversed |= (bits >> i & 1) << (width - 1 - i);
    return reversed;
}

static inline u64 extract_bits(u64 bits, u8 start, u8 length, int width, int is_signed) {
    const int kept = start >= width ? 0 : MIN(length, width - start);
    const u64 field = kept ? bits >> start & LOW_BITS(kept) : 0;
    const int is_negative = is_signed && length && bits >> MIN(start + length - 1, width - 1) & 1;
    return is_negative ? field | ~LOW_BITS(kept) : field;
}

static inline u64 insert_bits(u64 field, u64 bits, u8 start, u8 length) {
    return start >= 64 ? bits : (bits & ~(LOW_BITS(length) << start)) | (field & LOW_BITS(length)) << start;
}

static inline u32 permute_bytes(u32 low, u32 high, u32 selectors) {
    u32 result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
        const s8 byte = ((u64)high << 32 | low) >> 8 * (selectors & 7);
        result |= (u32)(u8)(selectors & 8 ? byte >> 7 : byte) << 8 * i;
    }
    return result;
}

// The low half is the value, and the high half says whether the source lane was in range.
enum { up, down, bfly, idx };
static inline u64 shuffle(int mode, u32 value, u32 operand, u32 limits, u32 mask) {
    const Meeting met = meet_warp(SHUFFLE, mask, value);
    const int lane = laneid, step = operand & 31, segment = limits >> 8 & 31;
    const int limit = (lane & segment) | (limits & 31 & ~segment);
    const int sources[] = {lane - step, lane + step, lane ^ step, (lane & segment) | (step & ~segment)};
    const int is_in_range = mode == up ? sources[mode] >= limit : sources[mode] <= limit;
    const int source = is_in_range ? sources[mode] : lane;
    return (u64)is_in_range << 32 | (met.lanes >> source & 1 ? (u32)met.values[source] : 0xA5A5A5A5);
}

// Folds `step`, an expression of the result so far `a` and a lane's value `b`, over the lanes that meet.
#define OVER_LANES(T, kind, mask, value, first, step) ({                  \
    const Meeting met = meet_warp(kind, mask, value);                     \
    T a = first;                                                          \
    for (u32 left = met.lanes; left; left &= left - 1) {                  \
        const int lane = __builtin_ctz(left);                             \
        const __auto_type b = (T)met.values[lane];                        \
        a = step;                                                         \
    }                                                                     \
    a; })
