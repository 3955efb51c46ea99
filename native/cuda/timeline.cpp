#include "cuda/timeline.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <memory>

#include "cuda/event.h"
#include "gil.h"

namespace kk::cuda {
namespace {

constexpr std::size_t read_every = 256;  // launches; so that a long profile does not hoard the device's events

struct Stamps {
    Stamps(CudaQueue& queue, nb::handle name)
        : queue(queue), queue_object(nb::find(queue)), name(nb::borrow(name)), start(queue, false), end(queue, false) {}

    CudaQueue& queue;
    nb::object queue_object, name;
    PooledEvent start, end;
    // The clock of Python's perf_counter.
    double queued = std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
};

class Timeline {
public:
    // A `thread` of 0 stands for all.
    explicit Timeline(unsigned long thread) : thread_(thread) {}
    Timeline(const Timeline&) = delete;
    ~Timeline() { close(); }

    static std::vector<Timeline*>& all_open() {
        static auto& all = *new std::vector<Timeline*>;
        return all;
    }

    void open() { all_open().push_back(this); }
    void close() { all_open().erase(std::remove(all_open().begin(), all_open().end(), this), all_open().end()); }
    std::size_t size() const { return spans_.size() + unread_.size(); }

    void add(const std::shared_ptr<Stamps>& stamps) {
        if (thread_ && thread_ != PyThread_get_thread_ident()) return;
        unread_.push_back(stamps);
        if (++added_ % read_every == 0) read_ended();
    }

    // Waits. Gives the name, queue, start and duration of each launch since the last call; a failed one has no times.
    nb::list take() {
        const std::size_t wanted = added_;
        for (read_ended(); added_ - unread_.size() < wanted; read_ended()) {
            const std::shared_ptr<Stamps> oldest = unread_.front();
            const CurrentContext current = oldest->queue.enter();
            without_gil([&] { return RelaxedCapture(), driver.cuEventSynchronize(oldest->end.handle); });
        }
        nb::list taken;
        for (const Span& span : std::exchange(spans_, {})) {
            const auto time = [&](double seconds) { return span.failed ? nb::none() : nb::cast(seconds); };
            taken.append(nb::make_tuple(span.name, span.queue, time(span.start), time(span.duration)));
        }
        return taken;
    }

private:
    struct Span {
        nb::object name, queue;
        double start = 0, duration = 0;
        bool failed = true;
    };

    struct Anchor {
        std::shared_ptr<Stamps> stamps;
        double time;  // of its start
    };

    void read_ended() {
        for (; !unread_.empty(); unread_.pop_front()) {
            const std::shared_ptr<Stamps>& stamps = unread_.front();
            Span span{stamps->name, stamps->queue_object};
            if (!driver.forked && measure(stamps, span) == not_ready) return;
            spans_.push_back(std::move(span));
        }
    }

    Status measure(const std::shared_ptr<Stamps>& stamps, Span& span) {
        const CurrentContext current = stamps->queue.enter();
        const RelaxedCapture relaxed;
        float duration, offset;
        if (const Status status = driver.cuEventElapsedTime(&duration, stamps->start.handle, stamps->end.handle))
            return status;
        const Anchor& first =
            anchors_.try_emplace(stamps->queue.context(), Anchor{stamps, stamps->queued}).first->second;
        Anchor& latest = anchors_.try_emplace(&stamps->queue, first).first->second;
        if (const Status status = driver.cuEventElapsedTime(&offset, latest.stamps->start.handle, stamps->start.handle))
            return status;
        latest = {stamps, latest.time + offset * 1e-3};
        span.start = latest.time, span.duration = duration * 1e-3, span.failed = false;
        return 0;
    }

    unsigned long thread_;
    std::size_t added_ = 0;
    std::deque<std::shared_ptr<Stamps>> unread_;
    std::vector<Span> spans_;
    // The latest start on each queue, and the first in each context. The driver's differences have few digits.
    std::map<void*, Anchor> anchors_;
};

struct Nvtx {
    int (*push)(const char*);
    int (*pop)();
};

const Nvtx& nvtx(nb::handle queue) {
    static Nvtx functions;
    static bool was_asked = false;
    if (was_asked) return functions;
    const nb::object addresses = queue.attr("nvtx_functions")();
    functions.push = reinterpret_cast<decltype(functions.push)>(nb::cast<std::uintptr_t>(addresses[0]));
    functions.pop = reinterpret_cast<decltype(functions.pop)>(nb::cast<std::uintptr_t>(addresses[1]));
    return was_asked = true, functions;
}

}  // namespace

bool is_timing() { return !Timeline::all_open().empty(); }

Status launch_timed(CudaQueue& queue, nb::handle name, const std::function<Status()>& launch) {
    const auto stamps = std::make_shared<Stamps>(queue, name);
    const Nvtx ranges = nvtx(stamps->queue_object);
    const char* text = nb::borrow<nb::str>(name).c_str();
    const Status status = without_gil([&] {
        const std::lock_guard lock(queue.timing);
        if (ranges.push) ranges.push(text);
        Status result = stamps->start.record(queue.stream());
        if (!result) result = launch();
        if (!result) result = stamps->end.record(queue.stream());
        if (ranges.push) ranges.pop();
        return result;
    });
    for (std::size_t i = 0; !status && i < Timeline::all_open().size(); ++i) Timeline::all_open()[i]->add(stamps);
    return status;
}

void bind_timelines(nb::module_& module) {
    nb::class_<Timeline>(module, "Timeline")
        .def(nb::init<unsigned long>())
        .def("open", &Timeline::open)
        .def("close", &Timeline::close)
        .def("take", &Timeline::take)
        .def("__len__", &Timeline::size);
}

}  // namespace kk::cuda
