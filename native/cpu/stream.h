// Work that runs in order on a thread of its own. It knows nothing of Python.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "cpu/engine.h"
#include "forks.h"

namespace kk::cpu {

// Why a stream skips its work. It goes on with the first work that comes after this has been seen.
struct Stoppage {
    Outcome outcome;
    Fault fault{};
    const void* culprit = nullptr;  // as given to `submit`
    bool is_inherited = false;      // from a stream that this one waited for
};

struct Incident : Stoppage {
    explicit Incident(const Stoppage& stoppage) : Stoppage(stoppage) {}
    std::atomic<bool> is_seen{false};
};

// A place in a stream.
class Mark {
public:
    bool is_reached() const { return is_reached_; }
    bool was_lost_in_a_fork() const { return !is_reached_ && forks_ != fork_count(); }
    // True once it is reached.
    bool wait_for(std::chrono::milliseconds patience);

    // Valid once it is reached.
    std::chrono::steady_clock::time_point time;
    std::shared_ptr<Incident> incident;

private:
    friend class Stream;
    std::atomic<bool> is_reached_{false};
    std::condition_variable reached_;
    unsigned forks_ = fork_count();
};

// Marks to be reached just before and after one piece of work, or null.
struct Span {
    std::shared_ptr<Mark> start, end;
};

// One thread at a time may add to it.
class Stream : public std::enable_shared_from_this<Stream> {
public:
    // `work` is given a function that says when to give up.
    using Work = std::function<Outcome(Interrupt, Fault&)>;

    // These throw std::bad_alloc if the system has no thread to give.
    void submit(Work work, const void* culprit, Span span);
    // What stopped the mark's stream stops this one too, unless it is `forgiven`.
    void wait(std::shared_ptr<Mark> mark, std::shared_ptr<Incident> forgiven);
    std::shared_ptr<Mark> mark();

    std::uint64_t submitted() const { return submitted_; }
    std::uint64_t completed() const { return completed_; }
    std::shared_ptr<Incident> incident() const;
    // The culprits that this has not given out before.
    std::vector<const void*> take_culprits();
    // True once `count` tasks have ended.
    bool wait_until_completed(std::uint64_t count, std::chrono::milliseconds patience);

    // Stops the running kernel, and skips what is queued.
    void cancel();
    // For good, since the memory that kernels use is about to go. Returns once none runs.
    static void shut_down_all();

    bool is_from_before_a_fork() const { return forks_ != fork_count(); }
    // For the stream that takes the place of one that had work pending at a fork.
    void stop(Outcome outcome);

private:
    struct Task {
        Work work{};
        const void* culprit = nullptr;
        std::shared_ptr<Mark> awaited{}, mark{};
        std::shared_ptr<Incident> forgiven{};  // of the awaited stream
        std::shared_ptr<Incident> ended{};     // of this one, by this task
        Span span{};
    };

    void push(Task task);
    void serve();
    void perform(Task& task, std::unique_lock<std::mutex>& lock);
    void reach(Mark& mark);
    bool is_cancelled() const;

    std::deque<Task> tasks_;
    std::condition_variable has_work_, has_completed_;
    std::atomic<std::uint64_t> submitted_{0}, completed_{0}, cancelled_{0};
    std::uint64_t wanted_ = 0;  // the least count that somebody waits for, or 0
    std::shared_ptr<Incident> incident_;
    std::vector<const void*> culprits_;
    Mark* awaited_ = nullptr;
    bool has_thread_ = false;
    unsigned forks_ = fork_count();
};

}  // namespace kk::cpu
