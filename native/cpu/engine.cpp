// The launching thread always works on its own launch; a pool of helpers joins in when that pays.
#include "cpu/engine.h"

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "cpu/machine.h"
#include "cpu/runner.h"
#include "cpu/signals.h"
#include "threads.h"
#include "cpu/watchdog.h"

namespace kk::cpu {
namespace {

template <class T>
void erase(std::vector<T*>& items, T* item) {
    items.erase(std::remove(items.begin(), items.end(), item), items.end());
}

class Pool {
public:
    void share(Job& job) {
        if (job.shared.exchange(true)) return;
        const auto wanted = unsigned(std::min<std::uint64_t>(job.workers, job.blocks)) - 1;
        std::lock_guard lock(mutex_);
        open_.push_back({&job, ++serial_});
        while (threads_ < wanted && start_thread([this] { serve(); })) ++threads_;
        if (wanted >= threads_) return work_.notify_all();
        for (unsigned i = 0; i < wanted; ++i) work_.notify_one();
    }

    // Waits a little while for the job's helpers; true once all have left.
    bool drain(Job& job) {
        std::unique_lock lock(mutex_);
        open_.erase(std::remove_if(open_.begin(), open_.end(), [&](Offer offer) { return offer.job == &job; }),
                    open_.end());
        // Helpers usually finish within a block's time, which is less than a sleep and a wake-up take.
        for (const auto until = Clock::now() + worth_sharing; !job.helpers.empty() && Clock::now() < until;) {
            lock.unlock();
            std::this_thread::yield();
            lock.lock();
        }
        if (job.cancelled)
            for (const Runner* helper : job.helpers) request_pause(*helper);
        return left_.wait_for(lock, std::chrono::milliseconds(10), [&] { return job.helpers.empty(); });
    }

private:
    struct Offer {
        Job* job;
        std::uint64_t serial;
    };

    [[noreturn]] void serve() {
        Runner& runner = Runner::for_this_thread();
        const StandardFloatMode float_mode;
        std::unique_lock lock(mutex_);
        for (std::uint64_t seen = 0;;) {
            const auto offer = std::find_if(open_.begin(), open_.end(), [&](Offer o) { return o.serial > seen; });
            if (offer == open_.end()) {
                work_.wait(lock);
                continue;
            }
            seen = offer->serial;
            Job& job = *offer->job;
            if (job.next_block >= job.blocks) continue;
            job.helpers.push_back(&runner);
            ++job.helpers_in_all;
            lock.unlock();
            if (runner.begin(job, true)) {
                while (runner.resume() && !job.cancelled) {}
                runner.end();
            }
            lock.lock();
            erase(job.helpers, &runner);
            if (job.helpers.empty()) left_.notify_all();
        }
    }

    std::mutex mutex_;
    std::condition_variable work_, left_;
    std::vector<Offer> open_;
    std::uint64_t serial_ = 0;
    unsigned threads_ = 0;
};

unsigned thread_count = 1;

// Never destroyed, and replaced in a forked child, where its threads do not exist.
Pool* pool = new Pool;
[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, [] {
    pool = new Pool;
    forget_watchdog_after_fork();
});

}  // namespace

void set_thread_count(unsigned count) { thread_count = std::max(count, 1u); }

Outcome run(Kernel& kernel, __kk::Index grid, __kk::Index block, unsigned shared_bytes, const char* parameters,
            Interrupt interrupt, Fault& fault) {
    Runner& runner = Runner::for_this_thread();
    if (runner.launches % 2) return Outcome::reentered;
    ensure_fault_handlers();
    const std::uint64_t blocks = std::uint64_t{grid.x} * grid.y * grid.z;
    Job job{kernel, grid, block, shared_bytes, parameters, blocks, block.x * block.y * block.z, thread_count, fault};
    if (sanitizer::Inspection* inspection = kernel.inspection)
        inspection->grid = grid, inspection->block = block, inspection->is_cancelled = &job.cancelled;
    if (!runner.begin(job, false)) return Outcome::out_of_memory;
    ++runner.launches;
    wake_watchdog();

    const double threads = double(blocks) * job.threads_per_block;
    const double rate = kernel.nanoseconds_per_thread.load(std::memory_order_relaxed);
    const bool divisible = blocks > 1 && job.workers > 1;
    if (divisible && (rate < 0 ? !kernel.inspection : rate * threads > job.time_alone().count())) pool->share(job);

    const StandardFloatMode float_mode;
    bool interrupted = false;
    auto looked = job.started;
    const auto look_for_interrupt = [&] {
        // Taking Python's lock may mean a wait for another thread, so short launches never do.
        if (job.cancelled || Clock::now() - looked < std::chrono::milliseconds(50)) return;
        float_mode.leave();
        if (interrupt()) job.cancelled = interrupted = true;
        float_mode.enter();
        looked = Clock::now();
    };
    while (runner.resume()) {
        if (divisible) pool->share(job);
        look_for_interrupt();
        if (job.cancelled) break;
    }
    if (job.shared)
        while (!pool->drain(job)) look_for_interrupt();
    runner.end();
    ++runner.launches;

    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - job.started;
    kernel.nanoseconds_per_thread.store(elapsed.count() * (1 + job.helpers_in_all) / threads,
                                        std::memory_order_relaxed);
    if (job.printed) std::fflush(stdout);
    return interrupted ? Outcome::interrupted : job.faulted ? Outcome::faulted : Outcome::finished;
}

}  // namespace kk::cpu
