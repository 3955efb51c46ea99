// The base class of tuned functions: a call like an earlier one goes to its configuration with no Python frame.
// Any other goes to the `_call` method. References are counted by hand, since all this calls Python code: see gil.h.
#include "router.h"

#include <structmember.h>

#include <algorithm>

#include "bare_calls.h"
#include "small_array.h"

namespace nb = nanobind;

namespace kk {
namespace {

// The fields of `_table`, which _tuning/routing.py describes.
enum Field { function, names, valid, key, stand_ins, mark_nested, bindings, routes, field_count };

struct Router {
    PyObject_HEAD vectorcallfunc call;
};

struct Call {
    PyObject* const* values;
    Py_ssize_t count;  // of those that are positional
    PyObject* keywords;

    Py_ssize_t size() const { return count + (keywords ? PyTuple_GET_SIZE(keywords) : 0); }
    PyObject* to(PyObject* callable) const { return PyObject_Vectorcall(callable, values, count, keywords); }
};

// Never destroyed: it holds Python objects.
struct State {
    PyObject *fingerprint, *current_streams;
    PyObject* table = PyUnicode_InternFromString("_table");
    PyObject* call = PyUnicode_InternFromString("_call");
    PyObject* device = PyUnicode_InternFromString("_device");
}* state;

PyObject* item(PyObject* tuple, Py_ssize_t index) { return PyTuple_GET_ITEM(tuple, index); }

bool is_table(PyObject* table) { return PyTuple_Check(table) && PyTuple_GET_SIZE(table) == field_count; }

bool are_unchanged(PyObject* all) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(all); ++i) {
        PyObject *binding = item(all, i), *holder = item(binding, 0);
        PyObject* now = PyCell_Check(holder) ? PyCell_GET(holder) : PyDict_GetItem(holder, item(binding, 1));
        if (now != item(binding, 2)) return false;
    }
    return true;
}

PyObject* mark_flat(PyObject* table, const Call& call) {
    SmallArray<PyObject*, 32> values(call.size());
    for (Py_ssize_t i = 0; i < call.size(); ++i) {
        PyObject* other = PyDict_GetItem(item(table, stand_ins), reinterpret_cast<PyObject*>(Py_TYPE(call.values[i])));
        values[i] = other ? other : call.values[i];
    }
    return PyObject_Vectorcall(state->fingerprint, values.data(), call.size(), nullptr);
}

PyObject* device_of_stream() {
    PyObject* streams;
    if (PyContextVar_Get(state->current_streams, nullptr, &streams)) return nullptr;
    const Py_ssize_t count = PyTuple_GET_SIZE(streams);
    PyObject* device = count ? PyObject_GetAttr(item(streams, count - 1), state->device) : Py_NewRef(Py_None);
    Py_DECREF(streams);
    return device;
}

PyObject* mark_of(PyObject* table, const Call& call) {
    PyObject* base = item(table, mark_nested) == Py_None ? mark_flat(table, call) : call.to(item(table, mark_nested));
    PyObject* chosen = !base ? nullptr : item(table, key) == Py_None ? Py_NewRef(Py_None) : call.to(item(table, key));
    PyObject* device = chosen ? device_of_stream() : nullptr;
    PyObject* keywords = call.size() > call.count ? call.keywords : Py_None;
    PyObject* mark = device ? PyTuple_Pack(4, base, chosen, device, keywords) : nullptr;
    Py_XDECREF(base);
    Py_XDECREF(chosen);
    Py_XDECREF(device);
    return mark;
}

// Null, with or without an error, if there is none.
PyObject* route_of(PyObject* table, const Call& call) {
    PyObject* mark = mark_of(table, call);
    PyObject* route = mark ? Py_XNewRef(PyDict_GetItemWithError(item(table, routes), mark)) : nullptr;
    Py_XDECREF(mark);
    // A bad call, or one with something that cannot be hashed. Python can deal with both.
    if (!route && PyErr_ExceptionMatches(PyExc_TypeError)) PyErr_Clear();
    return route;
}

// As PyObject_IsTrue.
int is_valid(PyObject* table, PyObject* config, const Call& call) {
    if (item(table, valid) == Py_None) return 1;
    SmallArray<PyObject*, 32> values(call.size() + 1);
    values[0] = config;
    std::copy_n(call.values, call.size(), values.data() + 1);
    PyObject* answer = Call{values.data(), call.count + 1, call.keywords}.to(item(table, valid));
    const int truth = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return truth;
}

PyObject* run(PyObject* table, PyObject* settings, const Call& call) {
    const Py_ssize_t count = PyTuple_GET_SIZE(settings);
    SmallArray<PyObject*, 32> values(call.size() + count);
    std::copy_n(call.values, call.size(), values.data());
    for (Py_ssize_t i = 0; i < count; ++i) values[call.size() + i] = item(settings, i);
    PyObject* tuned = item(table, names);
    PyObject* keywords = call.keywords ? PySequence_Concat(call.keywords, tuned) : Py_NewRef(tuned);
    PyObject* result = keywords ? Call{values.data(), call.count, keywords}.to(item(table, function)) : nullptr;
    Py_XDECREF(keywords);
    return result;
}

// Null with no error if Python has to decide.
PyObject* follow_route(PyObject* table, const Call& call) {
    PyObject* route = is_table(table) && are_unchanged(item(table, bindings)) ? route_of(table, call) : nullptr;
    PyObject* result = nullptr;
    for (Py_ssize_t i = 0; route && i < PyTuple_GET_SIZE(route); ++i) {
        PyObject *settings = item(item(route, i), 0), *config = item(item(route, i), 1);
        const int truth = is_valid(table, config, call);
        if (truth > 0 && settings != Py_None) result = run(table, settings, call);
        if (truth) break;
    }
    Py_XDECREF(route);
    return result;
}

PyObject* call_router(PyObject* self, PyObject* const* values, std::size_t flags, PyObject* keywords) {
    const Call call{values, PyVectorcall_NARGS(flags), keywords};
    PyObject* table = PyObject_GetAttr(self, state->table);
    PyObject* result = table ? follow_route(table, call) : nullptr;
    Py_XDECREF(table);
    if (result || PyErr_Occurred()) return result;
    PyObject* method = PyObject_GetAttr(self, state->call);
    result = method ? call.to(method) : nullptr;
    Py_XDECREF(method);
    return result;
}

PyObject* route_mark(PyObject*, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
    if (!count || !is_table(values[0])) return PyErr_SetString(PyExc_SystemError, "not a table"), nullptr;
    return mark_of(values[0], {values + 1, count - 1, keywords});
}

PyObject* create(PyTypeObject* type, PyObject*, PyObject*) {
    inherit_vectorcall(type);
    PyObject* self = type->tp_alloc(type, 0);
    if (self) reinterpret_cast<Router*>(self)->call = call_router;
    return self;
}

PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Router, call), READONLY, nullptr}, {}};
PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                       {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                       {Py_tp_members, members},
                       {}};
PyType_Spec spec = {"kernelkit._native.Router", sizeof(Router), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
                    slots};
PyMethodDef methods[] = {{"route_mark", as_method(route_mark), METH_FASTCALL | METH_KEYWORDS,
                          "What a router with this table would look a call up by."},
                         {}};

}  // namespace

// After the fingerprints and the scopes.
void bind_router(nb::module_& module) {
    state = new State{nb::getattr(module, "fingerprint").release().ptr(),
                      nb::getattr(module, "current_streams").release().ptr()};
    module.attr("Router") = nb::handle(PyType_FromSpec(&spec));
    if (PyModule_AddFunctions(module.ptr(), methods)) throw nb::python_error();
}

}  // namespace kk
