#include "scope.h"

namespace kk {
namespace {

// Context variables, never destroyed: a tuple of streams with the innermost last, a recorder or None, and a bool.
PyObject *streams, *recorder, *operating;

nb::object value_of(PyObject* variable) {
    PyObject* value;
    if (PyContextVar_Get(variable, nullptr, &value)) throw nb::python_error();
    return nb::steal(value);
}

}  // namespace

bool scopes_have_been_used = false;

Recorder* find_recorder() {
    const nb::object found = value_of(recorder);
    if (found.is_none()) return nullptr;
    Recorder* native = nb::inst_ptr<Recorder>(found);
    return native->is_open ? native : nullptr;
}

const StreamBase* find_stream(int device) {
    const nb::object all = value_of(streams);
    for (Py_ssize_t i = PyTuple_GET_SIZE(all.ptr()); i-- > 0;) {
        const StreamBase* stream = nb::inst_ptr<StreamBase>(PyTuple_GET_ITEM(all.ptr(), i));
        if (device == any_device || stream->device == device) return stream;
    }
    return nullptr;
}

bool in_operator() { return value_of(operating).is(Py_True); }

const StreamBase* as_stream(PyObject* object) {
    return nb::isinstance<StreamBase>(object) && nb::inst_ready(object) ? nb::inst_ptr<StreamBase>(object) : nullptr;
}

void bind_scopes(nb::module_& module) {
    module.attr("current_streams") = nb::handle(streams = PyContextVar_New("streams", nb::tuple().ptr()));
    module.attr("current_recorder") = nb::handle(recorder = PyContextVar_New("recorder", Py_None));
    module.attr("in_operator") = nb::handle(operating = PyContextVar_New("in_operator", Py_False));
    nb::class_<StreamBase>(module, "StreamBase").def("__init__", [](StreamBase* self, int device, nb::handle queue) {
        new (self) StreamBase{device, QueueRef(queue)};
        scopes_have_been_used = true;
    });
    nb::class_<Recorder>(module, "Recorder")
        .def("__init__",
             [](Recorder* self, int device) {
                 new (self) Recorder{device};
                 scopes_have_been_used = true;
             })
        .def_rw("is_open", &Recorder::is_open);
}

}  // namespace kk
