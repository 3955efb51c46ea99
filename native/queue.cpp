#include "queue.h"

#include <nanobind/stl/array.h>

#include <algorithm>

#include "view.h"

namespace kk {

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
    if (writer_.queue && writer_.queue != user.queue && !has_read) user.queue->follow(*writer_.queue);
    if (!writes) {
        if (!has_read) readers_.push_back(user);
        return;
    }
    // A copy, since a Python queue may let other threads run.
    for (const QueueRef& reader : std::vector(readers_))
        if (reader.queue != user.queue) user.queue->follow(*reader.queue);
    readers_.clear();
    writer_ = user;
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
        .def("follow", &Queue::follow)
        .def("synchronize", &Queue::synchronize);
    nb::class_<Usage>(module, "Usage")
        .def(nb::init<>())
        .def("use", [](Usage& self, nb::handle queue, bool writes) { self.use(QueueRef(queue), writes); })
        .def_prop_ro("writer", [](Usage& self) { return self.writer().queue ? self.writer().object : nb::none(); });
}

}  // namespace kk
