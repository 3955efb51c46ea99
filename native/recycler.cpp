#include "recycler.h"

#include "forks.h"
#include "scope.h"

namespace kk {
namespace {

constexpr std::size_t most_idle = 16;  // of one shape and dtype

// What the recyclers of one device may keep between them.
struct Allowance {
    std::int64_t left;
};

struct Idle {
    nb::object allocation, usage;
    std::uintptr_t address;
    const Queue* queue;
};

struct Recycler {
    // `attributes` are those of an array that has not been asked for its place yet.
    Recycler(nb::handle model, nb::dict attributes, Queue* default_queue, nb::object allowance)
        : type(nb::borrow(model.type())),
          view(nb::cast<Buffer&>(model).view),
          attributes(attributes),
          default_queue(default_queue),
          allowance_object(allowance),
          allowance(nb::cast<Allowance&>(allowance)) {}

    // Memory goes only to the queue that had it, whose order makes that safe, and which so never waits for another.
    const Queue* current_queue() const {
        const StreamBase* stream = current_stream(view.device);
        return stream ? stream->queue.queue : default_queue;
    }

    nb::object take(nb::handle self) {
        const Queue* queue = current_queue();
        auto found = idle.rbegin();
        while (found != idle.rend() && found->queue != queue) ++found;
        if (found == idle.rend() || has_forked()) return nb::none();
        const Idle memory = std::move(*found);
        idle.erase(std::next(found).base());
        allowance.left += view.bytes;

        nb::object array = nb::inst_alloc(type);
        Buffer* buffer = new (nb::inst_ptr<Buffer>(array)) Buffer{view, memory.allocation, {}, {}, memory.usage, 0};
        nb::inst_mark_ready(array);
        buffer->view.address = memory.address;
        buffer->view.usage = nb::inst_ptr<Usage>(memory.usage);
        buffer->recycler = nb::borrow(self), buffer->home = queue;
        const nb::object own = nb::steal(PyDict_Copy(attributes.ptr()));
        if (!own.is_valid() || PyObject_GenericSetDict(array.ptr(), own.ptr(), nullptr)) throw nb::python_error();
        return array;
    }

    void keep(Buffer& dropped) {
        const bool is_free = Py_REFCNT(dropped.allocation.ptr()) == 1 && dropped.view.usage->is_only_on(dropped.home);
        if (!is_free || is_retired || idle.size() >= most_idle || view.bytes > allowance.left) return;
        allowance.left -= view.bytes;
        idle.push_back({std::move(dropped.allocation), std::move(dropped.usage), dropped.view.address, dropped.home});
    }

    void retire() {
        is_retired = true;
        allowance.left += view.bytes * std::int64_t(idle.size());
        const std::vector<Idle> dropped = std::move(idle);  // their destructors run Python code
        idle.clear();
    }

    bool has_forked() const { return forks != fork_count(); }

    nb::object type;
    View view;
    nb::dict attributes;
    const Queue* default_queue;
    nb::object allowance_object;
    Allowance& allowance;
    std::vector<Idle> idle;
    bool is_retired = false;
    unsigned forks = fork_count();  // a child may be unable to use the device
};

}  // namespace

void recycle(Buffer& dropped) { nb::inst_ptr<Recycler>(dropped.recycler)->keep(dropped); }

void bind_recyclers(nb::module_& module) {
    nb::class_<Allowance>(module, "Allowance").def(nb::init<std::int64_t>()).def_ro("left", &Allowance::left);
    nb::class_<Recycler>(module, "Recycler")
        .def(nb::init<nb::handle, nb::dict, Queue*, nb::object>())
        .def("take", [](nb::pointer_and_handle<Recycler> self) { return self.p->take(self.h); })
        .def("adopt", [](nb::pointer_and_handle<Recycler> self,
                         Buffer& array) { array.recycler = nb::borrow(self.h), array.home = self.p->current_queue(); })
        .def("retire", &Recycler::retire);
}

}  // namespace kk
