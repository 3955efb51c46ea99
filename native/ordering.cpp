#include "ordering.h"

#include "scope.h"

namespace kk {
namespace {

QueueRef current_queue(const Site& site, const Library& library) {
    void* stream;
    if (library.exchange && !library.exchange->current_stream(site.key >> 16, site.key & 0xffff, &stream)) {
        if (!stream) return site.default_queue;
        const nb::object handle = nb::steal(PyLong_FromVoidPtr(stream));
        if (PyObject* known = PyDict_GetItem(site.queues.ptr(), handle.ptr())) return QueueRef(known);
    }
    PyErr_Clear();
    return QueueRef(library.current_queue(site.device));
}

bool is_awaited_by_the_host(const Binding& binding) {
    return binding.written && binding.view->library && binding.view->library->unknown_stream;
}

}  // namespace

Ordering::Ordering(const Site& site, const Binding* bindings, std::size_t count, const Variables& variables,
                   const QueueRef* named) {
    if (const StreamBase* stream = named ? nullptr : current_stream(site.key)) named = &stream->queue;
    is_named_ = named;
    if (named) queue_ = *named;
    if (site.key >> 16 != dlpack::cpu) follow_libraries(site, bindings, count);
    if (!queue_.queue) queue_ = site.default_queue;
    for (const Binding* binding = bindings; binding != bindings + count; ++binding) {
        if (Usage* usage = binding->view->usage) usage->use(queue_, binding->written);
        host_waits_ |= is_awaited_by_the_host(*binding);
    }
    for (const auto& [usage, written] : variables) usage->use(queue_, written);
}

void Ordering::after_launch() {
    // Whoever names a stream orders the libraries' later work themselves.
    if (!is_named_)
        for (const QueueRef& other : others_) other.queue->follow(queue());
    if (host_waits_ && !queue().is_capturing()) queue().synchronize();
}

void Ordering::follow_libraries(const Site& site, const Binding* bindings, std::size_t count) {
    const Library* last = nullptr;
    std::vector<const Library*> streamless;
    for (std::size_t i = 0; i < count; ++i) {
        const View& view = *bindings[i].view;
        if (!view.library) continue;
        if (view.library->before_launch) view.library->before_launch(nb::handle(view.source));
        if (view.library == last || !view.library->current_queue) continue;
        last = view.library;
        if (last->unknown_stream) streamless.push_back(last);
        else join(current_queue(site, *last));
    }
    for (const Library* library : streamless) {
        const QueueRef theirs = current_queue(site, *library);
        if (!queue_.queue) queue_ = theirs;
        if (theirs.queue != queue_.queue) queue().follow(*theirs.queue);
    }
}

void Ordering::join(QueueRef theirs) {
    if (!queue_.queue) {
        queue_ = std::move(theirs);
    } else if (theirs.queue != queue_.queue) {
        theirs.queue->catch_up();
        queue().follow(*theirs.queue);
        others_.push_back(std::move(theirs));
    }
}

void mark_written(const Binding* bindings, std::size_t count) {
    const Library* library = nullptr;
    nb::object arrays;
    for (std::size_t i = 0; i < count; ++i) {
        const View& view = *bindings[i].view;
        if (!bindings[i].written || !view.library || !view.library->mark_written) continue;
        if (view.library != library) {
            if (library) library->mark_written(arrays);
            library = view.library;
            arrays = nb::list();
        }
        PyList_Append(arrays.ptr(), view.source);
    }
    if (library) library->mark_written(arrays);
}

void bind_sites(nb::module_& module) {
    nb::class_<Site>(module, "Site")
        .def("__init__", [](Site* self, nb::object device, int key, nb::handle default_queue, nb::dict queues) {
            new (self) Site{device, key, QueueRef(default_queue), queues};
        });
}

}  // namespace kk
