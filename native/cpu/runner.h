// One operating-system thread's means of running blocks, and the job that several of them share.
#pragma once

#include <pthread.h>

#include <chrono>
#include <vector>

#include "cpu/engine.h"
#include "cpu/scheduler.h"
#include "sanitizer/arena.h"

namespace kk::cpu {

class Runner;
using Clock = std::chrono::steady_clock;

// Waking another core costs about as much as this much work.
constexpr std::chrono::nanoseconds worth_sharing{40'000};

struct Job {
    const Kernel& kernel;
    __kk::Index grid, block;
    unsigned shared_bytes;
    const char* parameters;
    std::uint64_t blocks;
    unsigned threads_per_block, workers;
    Fault& fault;
    Clock::time_point started = Clock::now();
    std::atomic<std::uint64_t> next_block{0};
    std::atomic<bool> cancelled{false}, faulted{false}, printed{false}, shared{false};
    // Guarded by the pool's mutex.
    std::vector<Runner*> helpers{};
    unsigned helpers_in_all = 0;

    // One worker finds the same fault every time, so a sanitized launch stays alone for longer.
    std::chrono::nanoseconds time_alone() const { return kernel.inspection ? 50 * worth_sharing : worth_sharing; }
};

// Kernels run on stacks of their own. The thread's own stack waits in `resume`, which is how a fault or
// an interrupt gets out of a kernel at any instruction.
class Runner {
public:
    Runner();
    ~Runner();

    // The calling thread's runner, or null. Safe in a signal handler.
    static Runner* current();
    static Runner& for_this_thread();

    // False when there is no memory for the stacks. A helper may also be turned down to save mappings.
    bool begin(Job& job, bool helper);
    // Runs blocks. True if it only paused, to let the thread look around, and can be resumed.
    bool resume();
    void end();

    // For signal handlers, on the runner's own thread.
    bool in_kernel() const { return in_kernel_; }
    void pause_if_safe();
    void divert_after_fault(int signal, std::uintptr_t address, void* context);

    const pthread_t thread = pthread_self();
    // Odd while the thread is in a launch of its own; the watchdog sees whether it moves.
    std::atomic<std::uint64_t> launches{0};
    std::uint64_t launches_last_seen = 0;

private:
    static void run_blocks(__kk::Context*);
    static void fail(__kk::Failure, const char* text, const char* file, int line, __kk::Index thread);
    static void write(const char* text, unsigned long size);
    [[noreturn]] static void stop();
    bool move_to_arena();
    bool start_checker(Job& job);
    void run_block();
    void run_range(std::uint64_t first, std::uint64_t count);
    void record(Fault fault);
    void pause();

    __kk::Worker worker_{};
    sanitizer::Arena arena_;  // from its first sanitized launch on
    Stacks arena_engine_stack_;
    sanitizer::Checker* checker_ = nullptr;
    Scheduler scheduler_{worker_, checker_};
    Stacks own_stacks_;  // the engine's, dynamic shared memory, and one for signals
    __kk::Context host_{}, engine_{};
    Job* job_ = nullptr;
    volatile bool in_kernel_ = false;
    bool paused_ = false, owns_signal_stack_ = false;
};

}  // namespace kk::cpu
