// Enough of CUDA for g++ to build and run the real kernels, with each thread a fiber.
// It is stricter than a GPU: bounds, alignment, argument types and divergence at a barrier or
// shuffle are errors, shared memory starts poisoned, and blocks and threads run in shuffled order.
#pragma once
#include <setjmp.h>
#include <ucontext.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
using std::abs;
using std::max;
using std::min;
using std::sqrt;

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim, gridDim;

template <class T> struct Checked {
    T* data;
    long long size;
    T& operator[](long long i) const {
        if (i < 0 || i >= size) {
            throw std::runtime_error("index " + std::to_string(i) + " is outside " + std::to_string(size));
        }
        return data[i];
    }
    Checked operator+(long long skipped) const { return {data + skipped, size - skipped}; }
};
template <class T> using In = Checked<const T>;
template <class T> using Out = Checked<T>;
template <class T> using Shared = Checked<T>;

namespace host {

// A fiber runs one thread after another, and is set aside only when a thread has to wait.
// It starts as a context, and then switches by jumps, which unlike contexts make no system call.
struct Fiber {
    jmp_buf place;
    std::vector<char> stack = std::vector<char>(1 << 16);
};
struct Thread {
    enum { NEW, RUNNING, WAITING, AT_BARRIER, READY, DONE } state;
    Fiber* fiber;
    uint64_t offered, received;
    int kind;  // lanes must wait at the same kind of operation
};
constexpr int BALLOT = -1;

static std::vector<unsigned char> shared;
static std::vector<Thread> threads;
static std::vector<unsigned> unstarted;
static std::vector<Fiber*> idle;
static Fiber* current;
static jmp_buf scheduler;
static std::function<void()> body;
static std::string fault;

[[gnu::noinline]] static void switch_from(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

static void fiber_main() {
    Fiber* self = current;
    for (;;) {
        while (!unstarted.empty() && fault.empty()) {
            const unsigned thread = threadIdx.x = unstarted.back();
            unstarted.pop_back();
            threads[thread].state = Thread::RUNNING;
            threads[thread].fiber = self;
            try {
                body();
            } catch (const std::exception& error) {
                fault = error.what();
            }
            threads[thread].state = Thread::DONE;
        }
        idle.push_back(self);
        switch_from(self->place, scheduler);
    }
}

[[gnu::noinline]] static void start_fiber() {
    ucontext_t context;
    current = new Fiber;
    getcontext(&context);
    context.uc_stack = {current->stack.data(), 0, current->stack.size()};
    makecontext(&context, fiber_main, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

static void start_threads() {
    while (!unstarted.empty() && fault.empty()) {
        if (idle.empty()) {
            start_fiber();
        } else {
            current = idle.back();
            idle.pop_back();
            switch_from(scheduler, current->place);
        }
    }
}

static uint64_t wait_for_warp(unsigned mask, int kind, uint64_t offered) {
    if (mask != 0xffffffffu) throw std::runtime_error("only whole-warp masks are modelled");
    Thread& self = threads[threadIdx.x];
    self.state = Thread::WAITING;
    self.kind = kind;
    self.offered = offered;
    switch_from(self.fiber->place, scheduler);
    return self.received;
}

// Complete each warp's pending operation, and say whether there was one.
static bool exchange() {
    bool any = false;
    for (unsigned first = 0; first < threads.size(); first += 32) {
        Thread* warp = &threads[first];
        const int lanes = min<int>(32, threads.size() - first);
        int waiting = 0, alike = 0;
        uint64_t ballot = 0;
        for (int lane = 0; lane < lanes; ++lane) {
            waiting += warp[lane].state == Thread::WAITING;
            alike += warp[lane].kind == warp[0].kind;
            ballot |= (uint64_t)(warp[lane].offered != 0) << lane;
        }
        if (waiting == 0) continue;
        if (waiting < 32 || alike < 32) throw std::runtime_error("a warp diverged at a shuffle or ballot");
        for (int lane = 0; lane < 32; ++lane) {
            warp[lane].received = warp[0].kind == BALLOT ? ballot : warp[lane ^ warp[0].kind].offered;
            warp[lane].state = Thread::READY;
        }
        any = true;
    }
    return any;
}

// Let the block past its barrier, and say whether it was at one.
static bool pass_barrier() {
    size_t waiting = 0;
    for (const Thread& thread : threads) waiting += thread.state == Thread::AT_BARRIER && thread.kind == threads[0].kind;
    const bool any = std::any_of(threads.begin(), threads.end(), [](auto& each) { return each.state != Thread::DONE; });
    if (any && waiting < threads.size()) throw std::runtime_error("a block diverged at a barrier");
    for (Thread& thread : threads) thread.state = any ? Thread::READY : thread.state;
    return any;
}

struct Launch { long long blocks, threads, shared_bytes, seed; };

static void run_grid(const Launch& launch) {
    std::mt19937 random(launch.seed);
    std::vector<unsigned> blocks(launch.blocks), order(launch.threads);
    std::iota(blocks.begin(), blocks.end(), 0);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(blocks.begin(), blocks.end(), random);
    blockDim.x = launch.threads;
    gridDim.x = launch.blocks;
    for (unsigned block : blocks) {
        blockIdx.x = block;
        shared.assign(launch.shared_bytes, 0xA5);
        threads.assign(launch.threads, Thread{});
        std::shuffle(order.begin(), order.end(), random);
        unstarted = order;
        start_threads();
        while (fault.empty() && (exchange() || pass_barrier())) {
            std::reverse(order.begin(), order.end());  // so that either side of a race may come first
            for (unsigned thread : order) {
                if (threads[thread].state != Thread::READY) continue;
                threadIdx.x = thread;
                switch_from(scheduler, threads[thread].fiber->place);
            }
        }
        if (!fault.empty()) throw std::runtime_error(fault + " in block " + std::to_string(block));
    }
}

// An array, or one scalar, as Python describes it. `kind` is NumPy's letter for the type.
struct Argument { void* data; long long bytes, item_bytes, row_bytes, kind, is_array; };

template <class T> bool has_type(const Argument& argument) {
    if constexpr (std::is_class_v<T>) {  // one record to a row of bytes, or numbers packed several to a load
        return argument.item_bytes == 1 ? argument.row_bytes == sizeof(T) : argument.row_bytes % sizeof(T) == 0;
    } else {
        const char kind = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
        return argument.kind == kind && argument.item_bytes == sizeof(T);
    }
}

static void require(bool holds, size_t position) {
    if (!holds) throw std::runtime_error("argument " + std::to_string(position) + " has the wrong type");
}

template <class T> T unpack(const Argument& argument, size_t position, T*) {
    require(!argument.is_array && has_type<T>(argument), position);
    return *static_cast<T*>(argument.data);
}

template <class T> Checked<T> unpack(const Argument& argument, size_t position, Checked<T>*) {
    const bool aligned = argument.bytes == 0 || (uintptr_t)argument.data % alignof(T) == 0;
    require(argument.is_array && has_type<std::remove_const_t<T>>(argument) && aligned, position);
    return {static_cast<T*>(argument.data), argument.bytes / (long long)sizeof(T)};
}

template <class... Parameters, size_t... I>
void bind_arguments(void (*kernel)(Parameters...), const Argument* arguments, std::index_sequence<I...>) {
    body = std::bind(kernel, unpack(arguments[I], I, (Parameters*)nullptr)...);
}

// CuPy compiles every kernel with -ftz=true. This flushes float64 too, which a card does not.
struct FlushingDenormals {
#ifdef __SSE__
    static constexpr unsigned RESULTS_AND_INPUTS = 0x8040;
    const unsigned before = _mm_getcsr();
    FlushingDenormals() { _mm_setcsr(before | RESULTS_AND_INPUTS); }
    ~FlushingDenormals() { _mm_setcsr(before); }
#endif
};

// Returns the empty string, or what went wrong.
template <class... Parameters>
const char* launch(void (*kernel)(Parameters...), const Launch* launch, const Argument* arguments, int count) {
    const FlushingDenormals flushing;
    fault.clear();
    try {
        if (count != sizeof...(Parameters)) throw std::runtime_error("wrong number of arguments");
        bind_arguments(kernel, arguments, std::index_sequence_for<Parameters...>{});
        run_grid(*launch);
    } catch (const std::exception& error) {
        fault = error.what();
    }
    return fault.c_str();
}

template <class To, class From> To bit_cast(From from) {
    To to{};
    std::memcpy(&to, &from, min(sizeof(To), sizeof(From)));
    return to;
}

}  // namespace host

#define EXPORT_KERNEL(name)                                                                              \
    extern "C" const char* launch_##name(const host::Launch* launch, const host::Argument* args, int n) { \
        return host::launch(name, launch, args, n);                                                      \
    }

template <class T> Shared<T> shared_array(int offset = 0, int count = -1) {
    const long long room = ((long long)host::shared.size() - offset) / (long long)sizeof(T);
    if (offset % alignof(T) != 0 || count > room) throw std::runtime_error("a shared array does not fit");
    return {reinterpret_cast<T*>(host::shared.data() + offset), count < 0 ? room : count};
}

// The line tells one barrier from another.
static void __syncthreads(int line = __builtin_LINE()) {
    host::Thread& self = host::threads[threadIdx.x];
    self.state = host::Thread::AT_BARRIER;
    self.kind = line;
    host::switch_from(self.fiber->place, host::scheduler);
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    return host::bit_cast<T>(host::wait_for_warp(mask, distance, host::bit_cast<uint64_t>(value)));
}
static unsigned __ballot_sync(unsigned mask, bool vote) { return host::wait_for_warp(mask, host::BALLOT, vote); }
static int __popc(unsigned bits) { return __builtin_popcount(bits); }
static void __syncwarp() { __ballot_sync(0xffffffffu, false); }
static int __ffs(int bits) { return __builtin_ffs(bits); }
static int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
static int __float_as_int(float value) { return host::bit_cast<int>(value); }
static float __int_as_float(int bits) { return host::bit_cast<float>(bits); }
static int atomicAdd(int* sum, int amount) { return std::exchange(*sum, *sum + amount); }
static unsigned long long atomicAdd(unsigned long long* sum, unsigned long long amount) {
    return std::exchange(*sum, *sum + amount);
}
template <class T> T atomicMax(T* best, T value) { return std::exchange(*best, max(*best, value)); }
