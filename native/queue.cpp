#include "queue.h"

#include <nanobind/stl/array.h>

#include <algorithm>

#include "view.h"

namespace kk {
namespace {

// Queues of two devices meet over a host array that is on loan.
void order(Queue& later, Queue& earlier) {
    later.device == earlier.device ? later.follow(earlier) : earlier.synchronize();
}

}  // namespace

void Queue::launch(const Launch& launch) {
    nb::list buffers;
    for (std::size_t i = 0; i < launch.binding_count; ++i) {
        const Binding& binding = launch.bindings[i];
        const Buffer& buffer = nb::cast<Buffer&>(nb::handle(binding.view->object));
        buffers.append(nb::make_tuple(binding.position, buffer.allocation, buffer.offset, binding.written));
    }
    nb::find(this).attr("launch")(launch.function.owner, launch.geometry,
                                  nb::bytes(launch.parameters, launch.parameter_bytes), buffers);
}

void Queue::follow(Queue& other) { nb::find(this).attr("wait")(nb::find(other).attr("record")()); }

void Queue::synchronize() { nb::find(this).attr("record")().attr("synchronize")(); }

void Usage::change(const QueueRef& user, bool writes) {
    const bool has_read = std::any_of(readers_.begin(), readers_.end(),
                                      [&](const QueueRef& reader) { return reader.queue == user.queue; });
    if (const QueueRef writer = writer_; writer.queue && writer.queue != user.queue && !has_read)
        order(*user.queue, *writer.queue);
    if (!writes) {
        if (!has_read) readers_.push_back(user);
        return;
    }
    // A copy, since a Python queue may let other threads run.
    for (const QueueRef& reader : std::vector(readers_))
        if (reader.queue != user.queue) order(*user.queue, *reader.queue);
    readers_.clear();
    writer_ = user;
}

bool Usage::is_only_on(const Queue* queue) const {
    return (!writer_.queue || writer_.queue == queue) &&
           std::all_of(readers_.begin(), readers_.end(), [&](const QueueRef& reader) { return reader.queue == queue; });
}

void bind_queues(nb::module_& module) {
    nb::class_<Geometry>(module, "Geometry")
        .def_ro("grid", &Geometry::grid)
        .def_ro("block", &Geometry::block)
        .def_ro("threads", &Geometry::threads)
        .def_ro("shared_bytes", &Geometry::shared_bytes);
    nb::class_<Function>(module, "Function").def("__init__", [](Function* self, nb::object owner) {
        (new (self) Function)->owner = owner;
    });
    nb::class_<Queue>(module, "Queue")
        .def(nb::init<>())
        .def_ro("device_key", &Queue::device)
        .def_ro("times_itself", &Queue::times_itself)
        .def("catch_up", &Queue::catch_up)
        .def("follow", &Queue::follow)
        .def("synchronize", &Queue::synchronize);
    nb::class_<Usage>(module, "Usage")
        .def(nb::init<>())
        .def("use", [](Usage& self, nb::handle queue, bool writes) { self.use(QueueRef(queue), writes); })
        .def_prop_ro("writer", [](Usage& self) { return self.writer().queue ? self.writer().object : nb::none(); });
}

}  // namespace kk
