// Runs a grid on one core, with each thread a fiber, and checks every access to memory.
// Blocks run one after another, and so do a block's warps between barriers, in an order that varies.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include "ptx.h"

#define MAX_THREADS 1024
#define MAX_SHARED_BYTES (256 << 10)
#define STACK_BYTES ((128 << 10) + 1088)  // not a power of two, or all stacks would share a few cache lines
#define N_RECORDS (1 << 18)

// An array that a kernel may touch, and the part that it has touched. kernels.py has the same fields.
typedef struct {
    u64 start, end;
    u64 shadow;  // a byte at this distance from each of the array's says whether that has been written
    u64 is_aliased, read_start, read_end, write_start, write_end;
} Window;

typedef struct {
    void *start[5], *place[5];  // for __builtin_setjmp, which unlike swapcontext makes no system call
    enum { NEW, READY, AT_WARP, AT_BARRIER, DONE } state;
    Dim index;
    int site;
    u32 mask;
    u64 value;
    Meeting met;
} Thread;

Dim tid, ntid, ctaid, nctaid;
u32 laneid;
u64 shared_base, n_instructions;

static Thread threads[MAX_THREADS];
Thread* current;  // not static, or gcc would believe that setcontext cannot lead to a use of it
void* scheduler[5];
static void (*kernel)(const u8*);
static const u8* parameters;
static Window windows[256], *blocks;
static u64 n_blocks;
static u32 n_votes, n_votes_at_barrier;
static char fault[400];
static _Alignas(1024) u8 shared[2][MAX_SHARED_BYTES];

static __attribute__((noipa)) _Noreturn void jump(void** to) { __builtin_longjmp(to, 1); }

static __attribute__((noipa)) void switch_from(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}

void fail(const char* format, ...) {
    va_list values;
    va_start(values, format);
    const int length = vsnprintf(fault, sizeof fault / 2, format, values);
    va_end(values);
    sprintf(fault + length, ", in thread (%u, %u) of block (%u, %u)", tid.x, tid.y, ctaid.x, ctaid.y);
    jump(scheduler);
}

// ---- Races
// A stamp says when, and by which lane, an access was made. Time moves on with each warp and each meeting of lanes.
// The records are a cache, so a race on addresses that are very far apart in time can be missed.

enum { IS_ATOMIC = 1, LANE = 2, TICK = 64 };
static struct { u64 address; u32 written, read; } records[N_RECORDS];
static u32 now, grid_began, block_began, barrier_passed, warp_began;

INLINE int is_unordered(u32 stamp, int is_shared) {
    if (stamp >= now) return (stamp & ~IS_ATOMIC) != now + laneid * LANE;
    if (stamp >= barrier_passed) return stamp < warp_began;
    return !is_shared && stamp >= grid_began && stamp < block_began;
}

// Blocks may hand results on through a fence and an atomic counter.
void fence(void) { grid_began = block_began; }

enum { LOAD, CONSTANT, VOLATILE, ATOMIC, STORE };

static _Noreturn void fail_at(const char* what, const Window* window, u64 address) {
    const int tag = window - windows;
    char array[40] = "shared memory";
    if (tag != 255) sprintf(array, window >= windows && tag < 255 ? "pointer argument %d" : "an allocation", tag);
    fail("%s at byte %lld of %s, which has %llu", what, address - window->start, array, window->end - window->start);
}

INLINE void check_race(const Window* window, u64 address, int kind, int is_same_value) {
    const int is_shared = window == &windows[255];
    __auto_type record = &records[((address >> 2) + (address >> 20) * 4099 + (address & 3) * 65521) % N_RECORDS];
    if (record->address != address) *record = (typeof(*record)){address};
    const int is_harmless = kind == ATOMIC ? record->written & IS_ATOMIC : is_same_value;
    const int follows_write = is_unordered(record->written, is_shared);
    const int follows_read = is_unordered(record->read, is_shared);
    if (follows_write && !is_harmless) fail_at("a race with another thread's write", window, address);
    if (kind < ATOMIC) {
        if (!follows_read) record->read = now + laneid * LANE;
    } else {
        if (follows_read && !is_same_value) fail_at("a race with another thread's read", window, address);
        if (!follows_write) record->written = now + laneid * LANE + (kind == ATOMIC);
    }
}

// ---- Bounds and fresh memory

// A pointer that was read from memory has no tag, so it is held only to what cudaMalloc gave.
static Window* window_around(u64 address) {
    for (u64 i = 0; i < n_blocks; ++i) {
        if (blocks[i].start <= address && address < blocks[i].end) return &blocks[i];
    }
    fail("an access out of bounds, at address %#llx", address);
}

INLINE void* checked(u64 pointer, int size, int kind, const void* value) {
    static const u8 WRITTEN[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    const u64 address = ADDRESS(pointer), tag = pointer >> TAG_SHIFT;
    if (tag == UNCHECKED >> TAG_SHIFT) return (void*)address;
    Window* window = tag ? &windows[tag] : window_around(address);
    u64* touched = kind < ATOMIC ? &window->read_start : &window->write_start;
    if (address < touched[0] || address + size > touched[1]) {
        if (address < window->start || address + size > window->end) {
            fail_at(kind < ATOMIC ? "a read out of bounds" : "a write out of bounds", window, address);
        }
        touched[0] = MIN(touched[0], address);
        touched[1] = MAX(touched[1], address + size);
    }
    if (address % size) fail_at("a misaligned access", window, address);
    void* shadow = (void*)(address + window->shadow);
    const int is_written = !memcmp(shadow, WRITTEN, size);
    if (kind != STORE && !is_written) fail_at("a read of fresh memory", window, address);
    if (kind != VOLATILE && (kind != CONSTANT || window->is_aliased)) {
        for (int i = 0; i < size; i += 4) {
            const int is_same = kind == STORE && is_written && !memcmp((u8*)address + i, (u8*)value + i, MIN(size, 4));
            check_race(window, address + i, kind, is_same);
        }
    }
    if (kind == STORE) memcpy(shadow, WRITTEN, size);
    return (void*)address;
}

#define DEFINE_ACCESSES(size)                                                             \
    void* load##size(u64 pointer) { return checked(pointer, size, LOAD, 0); }             \
    void* constant##size(u64 pointer) { return checked(pointer, size, CONSTANT, 0); }     \
    void* unordered##size(u64 pointer) { return checked(pointer, size, VOLATILE, 0); }    \
    void* atomic##size(u64 pointer) { return checked(pointer, size, ATOMIC, 0); }         \
    void store##size(u64 pointer, const void* value) { memcpy(checked(pointer, size, STORE, value), value, size); }
DEFINE_ACCESSES(1) DEFINE_ACCESSES(2) DEFINE_ACCESSES(4) DEFINE_ACCESSES(8) DEFINE_ACCESSES(16)

// ---- Threads

Meeting meet_warp(int kind, u32 mask, u64 value) {
    Thread* self = current;
    if (!(mask >> laneid & 1)) fail("a lane is missing from its own mask");
    self->state = AT_WARP;
    self->site = kind;
    self->mask = mask;
    self->value = value;
    switch_from(self->place, scheduler);
    return self->met;
}

u32 meet_block(int site, int vote) {
    n_votes += vote;
    current->state = AT_BARRIER;
    current->site = site;
    switch_from(current->place, scheduler);
    return n_votes_at_barrier;
}

static void fiber_main(void) {
    if (!__builtin_setjmp(current->start)) jump(scheduler);
    kernel(parameters);
    current->state = DONE;
    jump(scheduler);
}

static void make_fiber(Thread* thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    current = thread;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Completes each meeting at which all its living lanes have arrived, and gives those lanes.
static u32 release_lanes(Thread* warp, u32 living, u32 waiting) {
    static u64 values[32];
    u32 released = 0;
    for (u32 left = waiting; left; left &= (left - 1) & ~released) {
        const Thread* first = &warp[__builtin_ctz(left)];
        Meeting met = {first->mask & living, 0, values};
        int is_complete = !(met.lanes & ~waiting);
        for (u32 lanes = met.lanes; lanes && is_complete; lanes &= lanes - 1) {
            const int lane = __builtin_ctz(lanes);
            is_complete = warp[lane].site == first->site && warp[lane].mask == first->mask;
            values[lane] = warp[lane].value;
            met.ballot |= (u32)(values[lane] != 0) << lane;
        }
        if (!is_complete) continue;
        for (u32 lanes = met.lanes; lanes; lanes &= lanes - 1) warp[__builtin_ctz(lanes)].met = met;
        now += TICK;  // CuPy relies on a shuffle to order memory, as __syncwarp does
        released |= met.lanes;
    }
    return released;
}

// Until each of its lanes has ended or is at a barrier.
static void run_warp(Thread* warp, int n_lanes, int is_reversed) {
    u32 living = 0, waiting = 0;
    for (int lane = 0; lane < n_lanes; ++lane) living |= (u32)(warp[lane].state != DONE) << lane;
    warp_began = now += TICK;
    for (u32 ready = living; ready; waiting &= ~ready) {
        for (; ready; ready &= ~(1u << laneid)) {
            laneid = is_reversed ? 31 - __builtin_clz(ready) : __builtin_ctz(ready);
            current = &warp[laneid];
            tid = current->index;
            switch_from(scheduler, current->state == NEW ? current->start : current->place);
            if (*fault) return;
            waiting |= (u32)(current->state == AT_WARP) << laneid;
            living &= ~((u32)(current->state == DONE) << laneid);
        }
        ready = release_lanes(warp, living, waiting);
    }
    if (waiting) sprintf(fault, "a warp diverged at a shuffle or a vote, in block (%u, %u)", ctaid.x, ctaid.y);
}

static void run_block(int n_threads, u32 order) {
    const int n_warps = (n_threads + 31) / 32;
    for (int i = 0; i < n_threads; ++i) threads[i].state = NEW;
    block_began = now + TICK;
    for (n_votes = 0; !*fault; ++order) {
        barrier_passed = now + TICK;
        for (int i = 0; i < n_warps && !*fault; ++i) {
            const int first = 32 * ((order / 2 + (order & 1 ? n_warps - i : i)) % n_warps);
            run_warp(&threads[first], MIN(32, n_threads - first), order & 1);
        }
        int n_done = 0, n_together = 0;
        for (int i = 0; i < n_threads; ++i) {
            n_done += threads[i].state == DONE;
            n_together += threads[i].state == AT_BARRIER && threads[i].site == threads[0].site;
        }
        if (*fault || n_done == n_threads) return;
        if (n_together < n_threads) sprintf(fault, "block (%u, %u) diverged at a barrier", ctaid.x, ctaid.y);
        n_votes_at_barrier = n_votes;
        n_votes = 0;
    }
}

static Dim unravel(u64 i, Dim size) { return (Dim){i % size.x, i / size.x % size.y, i / size.x / size.y}; }

// Gives the empty string, or what went wrong. `arrays` are the windows of tags 1 and up.
const char* run_grid(void (*entry)(const u8*), const u8* packed, const Dim* sizes, u64 shared_bytes,
                     Window* arrays, u64 n_arrays, Window* allocated, u64 n_allocated) {
    static u32 n_grids;
    kernel = entry;
    parameters = packed;
    nctaid = sizes[0];
    ntid = sizes[1];
    blocks = allocated;
    n_blocks = n_allocated;
    n_instructions = *fault = 0;
    memset(windows, 0, sizeof windows);
    memcpy(&windows[1], arrays, n_arrays * sizeof(Window));
    windows[255] = (Window){(u64)shared, (u64)shared + shared_bytes, MAX_SHARED_BYTES, 0, ~0ull, 0, ~0ull, 0};
    shared_base = SHARED | (u64)shared;
    const int n_threads = ntid.x * ntid.y * ntid.z;
    for (int i = 0; i < n_threads; ++i) {
        if (!threads[i].start[0] && !threads[i].start[1]) make_fiber(&threads[i]);
        threads[i].index = unravel(i, ntid);
    }
    grid_began = now + TICK;
    const u64 n_grid_blocks = (u64)nctaid.x * nctaid.y * nctaid.z, PRIME = 2147483659;
    ++n_grids;
    for (u64 i = 0; i < n_grid_blocks && !*fault; ++i) {
        if (now > 1u << 31) {
            memset(records, 0, sizeof records);
            grid_began = now = TICK;
        }
        ctaid = unravel((i * PRIME + n_grids) % n_grid_blocks, nctaid);
        memset(shared[1], 0, shared_bytes);
        run_block(n_threads, n_grids + i);
    }
    memcpy(arrays, &windows[1], n_arrays * sizeof(Window));
    return fault;
}
