#include "cpu/watchdog.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "cpu/runner.h"
#include "cpu/signals.h"
#include "threads.h"

namespace kk::cpu {
namespace {

constexpr std::chrono::milliseconds tick{10};

struct Watchdog {
    std::mutex mutex;
    std::condition_variable wake;
    std::vector<Runner*> runners;
    std::atomic<bool> awake{false};
    bool started = false;

    // False when no thread has launched anything since the last look.
    bool look() {
        bool active = false;
        for (Runner* runner : runners) {
            const std::uint64_t launches = runner->launches;
            const bool moved = launches != runner->launches_last_seen, running = launches % 2;
            if (running && !moved) request_pause(*runner);
            runner->launches_last_seen = launches;
            active |= moved || running;
        }
        return active;
    }

    [[noreturn]] void serve() {
        std::unique_lock lock(mutex);
        for (;;) {
            wake.wait_for(lock, tick);
            if (look()) continue;
            awake = false;
            // A launch that started just now saw the flag still set.
            if (look()) awake = true;
            wake.wait(lock, [this] { return awake.load(); });
        }
    }
};

// Never destroyed: its thread may outlive the destructors of static objects.
Watchdog* watchdog = new Watchdog;

}  // namespace

void watch(Runner* runner) {
    std::lock_guard lock(watchdog->mutex);
    watchdog->runners.push_back(runner);
}

void unwatch(Runner* runner) {
    std::lock_guard lock(watchdog->mutex);
    auto& runners = watchdog->runners;
    runners.erase(std::remove(runners.begin(), runners.end(), runner), runners.end());
}

void wake_watchdog() {
    if (watchdog->awake) return;
    std::lock_guard lock(watchdog->mutex);
    watchdog->awake = true;
    if (!watchdog->started) watchdog->started = start_thread([self = watchdog] { self->serve(); });
    watchdog->wake.notify_one();
}

void forget_watchdog_after_fork() {
    watchdog = new Watchdog;
    if (Runner* survivor = Runner::current()) watch(survivor);
}

}  // namespace kk::cpu
