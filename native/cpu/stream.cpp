#include "cpu/stream.h"

#include <utility>

#include "threads.h"

namespace kk::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// One lock for all streams, since they wait for each other. It is never held while work runs.
struct Shared {
    std::mutex mutex;
    std::condition_variable none_running;
    unsigned running = 0;
    std::atomic<bool> is_shut_down{false};
};

// Never destroyed, and replaced in a forked child, where a thread that is gone may hold the lock.
Shared* shared = new Shared;
[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, [] { shared = new Shared; });

thread_local const Stream* served = nullptr;

}  // namespace

bool Mark::wait_for(std::chrono::milliseconds patience) {
    if (is_reached_) return true;
    std::unique_lock lock(shared->mutex);
    return reached_.wait_for(lock, patience, [this] { return is_reached(); });
}

void Stream::submit(Work work, const void* culprit, Span span) {
    Task task{std::move(work), culprit};
    task.span = std::move(span);
    push(std::move(task));
}

void Stream::wait(std::shared_ptr<Mark> mark, std::shared_ptr<Incident> forgiven) {
    if (mark->is_reached() && (!mark->incident || mark->incident == forgiven)) return;
    push({nullptr, nullptr, std::move(mark), nullptr, std::move(forgiven)});
}

std::shared_ptr<Mark> Stream::mark() {
    const auto mark = std::make_shared<Mark>();
    if (std::lock_guard lock(shared->mutex); completed_ == submitted_) return reach(*mark), mark;
    return push({nullptr, nullptr, nullptr, mark}), mark;
}

std::shared_ptr<Incident> Stream::incident() const {
    std::lock_guard lock(shared->mutex);
    return incident_;
}

std::vector<const void*> Stream::take_culprits() {
    std::lock_guard lock(shared->mutex);
    return std::exchange(culprits_, {});
}

bool Stream::wait_until_completed(std::uint64_t count, std::chrono::milliseconds patience) {
    std::unique_lock lock(shared->mutex);
    return has_completed_.wait_for(lock, patience, [&] {
        if (completed_ < count && (!wanted_ || count < wanted_)) wanted_ = count;
        return completed_ >= count;
    });
}

void Stream::cancel() {
    std::lock_guard lock(shared->mutex);
    cancelled_ = submitted_.load();
    if (awaited_) awaited_->reached_.notify_all();
}

void Stream::shut_down_all() {
    std::unique_lock lock(shared->mutex);
    shared->is_shut_down = true;
    shared->none_running.wait(lock, [] { return !shared->running; });
}

void Stream::stop(Outcome outcome) {
    std::lock_guard lock(shared->mutex);
    incident_ = std::make_shared<Incident>(Stoppage{outcome});
}

void Stream::push(Task task) {
    std::unique_lock lock(shared->mutex);
    if (!has_thread_ && !start_thread([self = shared_from_this()] { self->serve(); })) throw std::bad_alloc();
    has_thread_ = true;
    if (!task.mark && incident_ && incident_->is_seen) task.ended = incident_;
    tasks_.push_back(std::move(task));
    ++submitted_;
    lock.unlock();
    has_work_.notify_one();
}

void Stream::serve() {
    served = this;
    std::unique_lock lock(shared->mutex);
    // An idle stream gives its thread and its stacks back.
    while (has_work_.wait_for(lock, 2s, [this] { return !tasks_.empty(); })) {
        Task task = std::move(tasks_.front());
        tasks_.pop_front();
        if (task.ended == incident_) incident_ = nullptr;
        if (task.span.start) reach(*task.span.start);
        perform(task, lock);
        ++completed_;
        if (const auto& end = task.mark ? task.mark : task.span.end) reach(*end);
        if (wanted_ && completed_ >= wanted_) wanted_ = 0, has_completed_.notify_all();
        if (!tasks_.empty()) continue;
        // The next launch often comes sooner than a sleep and a wake-up take.
        lock.unlock();
        for (const auto until = Clock::now() + 20us; completed_ == submitted_ && Clock::now() < until;)
            std::this_thread::yield();
        lock.lock();
    }
    has_thread_ = false;
}

void Stream::perform(Task& task, std::unique_lock<std::mutex>& lock) {
    if (task.mark) return;
    // Even a stream that skips its work keeps its place, since others may follow it.
    if (task.awaited) {
        awaited_ = task.awaited.get();
        awaited_->reached_.wait(lock, [&] { return awaited_->is_reached() || is_cancelled(); });
        awaited_ = nullptr;
    }
    if (incident_) return;
    Stoppage stoppage{is_cancelled() ? Outcome::interrupted : Outcome::finished, {}, task.culprit};
    if (task.work && stoppage.outcome == Outcome::finished) {
        ++shared->running;
        lock.unlock();
        stoppage.outcome = task.work([] { return served->is_cancelled(); }, stoppage.fault);
        lock.lock();
        if (!--shared->running) shared->none_running.notify_all();
    } else if (stoppage.outcome == Outcome::finished && task.awaited->incident != task.forgiven &&
               task.awaited->incident) {
        stoppage = *task.awaited->incident;
        stoppage.is_inherited = true;
    }
    if (stoppage.outcome == Outcome::finished) return;
    incident_ = std::make_shared<Incident>(stoppage);
    if (stoppage.culprit && !stoppage.is_inherited) culprits_.push_back(stoppage.culprit);
}

void Stream::reach(Mark& mark) {
    mark.time = Clock::now();
    mark.incident = incident_;
    mark.is_reached_ = true;
    mark.reached_.notify_all();
}

bool Stream::is_cancelled() const { return completed_ < cancelled_ || shared->is_shut_down; }

}  // namespace kk::cpu
