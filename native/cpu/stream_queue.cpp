#include "cpu/stream_queue.h"

#include <cstring>
#include <utility>

#include "cpu/function.h"
#include "cpu/stream.h"
#include "gil.h"
#include "held.h"
#include "view.h"

namespace kk::cpu {
namespace {

constexpr std::uint64_t most_pending = 16384;

// Never destroyed: it holds Python objects.
struct State {
    nb::object describe;  // (a launch's own error or None, whether that was on another stream) -> an exception
    nb::set culprits;     // an event may ask for a function's words at any time
}* state;

// A signal handler's exception, such as KeyboardInterrupt, ends the wait and the stream's work.
template <class Wait>
void wait_for_signals_too(Stream& stream, Wait wait) {
    using namespace std::chrono_literals;
    const std::chrono::milliseconds patience = is_main_thread() ? 50ms : 1h;
    while (!without_gil([&] { return wait(patience); })) {
        if (!PyErr_CheckSignals()) continue;
        const nb::python_error interruption;
        stream.cancel();
        const std::uint64_t count = stream.submitted();
        without_gil([&] { return stream.wait_until_completed(count, 1s); });
        if (const auto incident = stream.incident()) incident->is_seen = true;
        throw interruption;
    }
}

double seconds(std::chrono::steady_clock::time_point time) {
    return std::chrono::duration<double>(time.time_since_epoch()).count();
}

nb::object error_of(const Stoppage& stoppage) {
    const auto* function = static_cast<const CpuFunction*>(stoppage.culprit);
    return state->describe(function ? function->error(stoppage.outcome, stoppage.fault) : nb::none(),
                           stoppage.is_inherited);
}

struct CpuEvent {
    std::shared_ptr<Stream> stream;
    std::shared_ptr<Mark> mark;
    nb::object queue;  // keeps a culprit alive until it has been taken note of

    // Waits. The error, or None.
    nb::object outcome() {
        if (mark->was_lost_in_a_fork()) return error_of({Outcome::interrupted});
        if (!mark->is_reached()) wait_for_signals_too(*stream, [&](auto patience) { return mark->wait_for(patience); });
        return mark->incident ? error_of(*mark->incident) : nb::none();
    }

    void synchronize() {
        const nb::object error = outcome();
        if (error.is_none()) return;
        if (mark->incident) mark->incident->is_seen = true;
        raise(error);
    }

    bool has_ended() const { return mark->is_reached() || mark->was_lost_in_a_fork(); }

    double time() const { return seconds(mark->time); }
};

// Its Python subclass provides `became_busy()`.
class StreamQueue : public Queue {
public:
    explicit StreamQueue(std::int64_t orphan_limit) : Queue(dlpack::cpu << 16), orphan_limit_(orphan_limit) {}

    void launch(const Launch& launch) override {
        auto* function = static_cast<CpuFunction*>(&launch.function);
        std::vector<std::max_align_t> parameters(launch.parameter_bytes / sizeof(std::max_align_t) + 1);
        std::memcpy(parameters.data(), launch.parameters, launch.parameter_bytes);
        const auto work = [function, geometry = launch.geometry, parameters = std::move(parameters)](
                              Interrupt interrupt, Fault& fault) {
            return function->run(geometry, reinterpret_cast<const char*>(parameters.data()), interrupt, fault);
        };
        const std::uint64_t number = stream().submitted();
        held_.hold(nb::find(function).ptr(), 0, number);
        for (std::size_t i = 0; i < launch.binding_count; ++i)
            held_.hold(launch.bindings[i].view->object, launch.bindings[i].view->bytes, number);
        stream().submit(work, function, std::exchange(next_span_, {}));
        after_work();
    }

    // Clears the target if there is no source.
    void fill(std::uintptr_t target, std::uintptr_t source, std::size_t size, nb::handle owners) {
        held_.hold(owners.ptr(), size, stream().submitted());
        const auto work = [=](Interrupt, Fault&) {
            void* to = reinterpret_cast<void*>(target);
            source ? std::memmove(to, reinterpret_cast<void*>(source), size) : std::memset(to, 0, size);
            return Outcome::finished;
        };
        stream().submit(work, nullptr, {});
        after_work();
    }

    void follow(Queue& other) override {
        auto* earlier = dynamic_cast<StreamQueue*>(&other);
        if (!earlier) return;  // the default queue never has work pending
        const auto incident = earlier->stream().incident();
        stream().wait(earlier->stream().mark(), incident && incident->is_seen ? incident : nullptr);
    }

    void wait(const CpuEvent& event) {
        if (event.mark->was_lost_in_a_fork()) raise(error_of({Outcome::interrupted}));
        stream().wait(event.mark, nullptr);
    }

    CpuEvent mark() { return {stream().shared_from_this(), stream().mark(), nb::find(this)}; }

    // The events at the very start and end of a stored launch.
    nb::tuple record_around(nb::handle launch) {
        const nb::object self = nb::find(this);
        const Span span = next_span_ = {std::make_shared<Mark>(), std::make_shared<Mark>()};
        launch(self);
        return nb::make_tuple(CpuEvent{stream_, span.start, self}, CpuEvent{stream_, span.end, self});
    }

    void synchronize() override {
        const auto incident = stream().incident();
        const bool was_seen = incident && incident->is_seen;
        CpuEvent end = mark();
        const bool failed = !end.outcome().is_none();
        release();
        if (failed && !(was_seen && end.mark->incident == incident)) end.synchronize();
    }

    void release() {
        const std::uint64_t completed = stream().completed();
        for (const void* culprit : stream().take_culprits())
            state->culprits.add(nb::find(static_cast<const CpuFunction*>(culprit)));
        held_.release_before(completed);
    }

    // For the collector. False once nothing is held.
    bool collect() { return release(), is_busy_ = !held_.empty(); }

    bool is_idle() { return stream().completed() == stream().submitted() && !stream().incident(); }

private:
    Stream& stream() {
        if (!stream_->is_from_before_a_fork()) return *stream_;
        const bool had_work = stream_->completed() != stream_->submitted();
        new std::shared_ptr<Stream>(stream_);  // never destroyed, since its thread may have been changing it
        new Held(std::exchange(held_, {}));
        stream_ = std::make_shared<Stream>();
        is_busy_ = false;
        if (had_work) stream_->stop(Outcome::interrupted);
        return *stream_;
    }

    void after_work() {
        Stream& own = stream();
        if (!std::exchange(is_busy_, true)) nb::find(this).attr("became_busy")();
        if (own.submitted() - own.completed() > most_pending) wait_for(own.submitted() - most_pending / 2);
        if (!held_.has_grown()) return;
        held_.restart_count();
        release();
        // The newest work is never waited for.
        while (own.completed() + 1 < own.submitted() && held_.has_more_orphans_than(orphan_limit_)) {
            wait_for(own.completed() + 1);
            release();
        }
    }

    void wait_for(std::uint64_t count) {
        Stream& own = stream();
        wait_for_signals_too(own, [&](auto patience) { return own.wait_until_completed(count, patience); });
    }

    std::shared_ptr<Stream> stream_ = std::make_shared<Stream>();
    Held held_;
    Span next_span_;
    std::int64_t orphan_limit_;
    bool is_busy_ = false;
};

}  // namespace

void bind_stream_queues(nb::module_& module) {
    state = new State;
    module.def("set_stoppage_describer", [](nb::object describe) { state->describe = describe; });
    module.def("cpu_clock", [] { return seconds(std::chrono::steady_clock::now()); });
    nb::class_<CpuEvent>(module, "CpuEvent")
        .def_prop_ro("has_ended", &CpuEvent::has_ended)
        .def("outcome", &CpuEvent::outcome)
        .def("synchronize", &CpuEvent::synchronize)
        .def("since", [](const CpuEvent& self,
                         nb::handle earlier) { return self.time() - nb::cast<double>(earlier.attr("time")); })
        .def_prop_ro("time", &CpuEvent::time);
    nb::class_<StreamQueue, Queue>(module, "CpuStreamQueue")
        .def(nb::init<std::int64_t>())
        .def("fill", &StreamQueue::fill)
        .def("wait", &StreamQueue::wait)
        .def("record", &StreamQueue::mark)
        .def("record_around", &StreamQueue::record_around)
        .def("release", &StreamQueue::release)
        .def("collect", &StreamQueue::collect)
        .def_prop_ro("is_idle", &StreamQueue::is_idle);
}

}  // namespace kk::cpu
