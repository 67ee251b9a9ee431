// Threads that share the rows of a frame, and the choice of the instructions that they run.
#pragma once
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace gpuforest {

// On x86, `work` and all that it calls are compiled twice, so that one build is quick on a processor with AVX2
// and still runs on one without.
#ifdef __x86_64__
template <class Work> [[gnu::target("avx2,bmi2"), gnu::flatten]] void with_avx2(const Work& work) { work(); }
#endif
template <class Work> [[gnu::flatten]] void with_best_instructions(const Work& work) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return with_avx2(work);
#endif
    work();
}

// Rows from `top` up to `bottom`, and the number of the thread that has them.
struct Band { int thread, top, bottom; };

class Workers {
public:
    explicit Workers(int count);  // with the caller, which is thread 0
    ~Workers();

    int count() const { return (int)threads_.size() + 1; }

    // Calls `work(Band)` for bands of at most `most_rows`, and returns when all are done. It must not throw.
    template <class Work> void by_rows(int n_rows, int most_rows, const Work& work) {
        const Call call = [](const void* own, Band band) {
            with_best_instructions([&] { (*static_cast<const Work*>(own))(band); });
        };
        share(call, &work, n_rows, most_rows);
    }

    template <class Work> void by_rows(int n_rows, const Work& work) { by_rows(n_rows, n_rows / (2 * count()) + 1, work); }

private:
    using Call = void (*)(const void* work, Band band);

    void share(Call call, const void* work, int n_rows, int most_rows);
    void take_bands(int thread, std::unique_lock<std::mutex>& lock);
    void serve(int thread);
    void stop();

    std::vector<std::thread> threads_;
    std::mutex mutex_;  // guards all that follows
    std::condition_variable has_bands_;
    std::condition_variable has_finished_;
    Call call_ = nullptr;
    const void* work_ = nullptr;
    int n_rows_ = 0;
    int n_bands_ = 0;
    int n_taken_ = 0;
    int n_finished_ = 0;
    bool is_stopping_ = false;
};

}  // namespace gpuforest
