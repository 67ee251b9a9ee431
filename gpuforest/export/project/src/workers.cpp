#include "workers.h"

namespace gpuforest {

Workers::Workers(int count) {
    try {
        for (int thread = 1; thread < count; ++thread) threads_.emplace_back(&Workers::serve, this, thread);
    } catch (...) {
        stop();
        throw;
    }
}

Workers::~Workers() { stop(); }

void Workers::stop() {
    {
        const std::lock_guard lock(mutex_);
        is_stopping_ = true;
    }
    has_bands_.notify_all();
    for (std::thread& thread : threads_) thread.join();
}

void Workers::share(Call call, const void* work, int n_rows, int most_rows) {
    std::unique_lock lock(mutex_);
    const int rows_a_turn = most_rows * count();
    const int n_even_bands = (n_rows + rows_a_turn - 1) / rows_a_turn * count();
    call_ = call;
    work_ = work;
    n_rows_ = n_rows;
    n_bands_ = n_even_bands < n_rows ? n_even_bands : n_rows;
    n_taken_ = 0;
    n_finished_ = 0;
    has_bands_.notify_all();
    take_bands(0, lock);
    has_finished_.wait(lock, [&] { return n_finished_ == n_bands_; });
}

void Workers::take_bands(int thread, std::unique_lock<std::mutex>& lock) {
    while (n_taken_ < n_bands_) {
        const Band band = {thread, n_rows_ * n_taken_ / n_bands_, n_rows_ * (n_taken_ + 1) / n_bands_};
        ++n_taken_;
        lock.unlock();
        call_(work_, band);  // neither changes until every band has finished
        lock.lock();
        if (++n_finished_ == n_bands_) has_finished_.notify_one();
    }
}

void Workers::serve(int thread) {
    std::unique_lock lock(mutex_);
    while (!is_stopping_) {
        take_bands(thread, lock);
        has_bands_.wait(lock, [&] { return is_stopping_ || n_taken_ < n_bands_; });
    }
}

}  // namespace gpuforest
