// The base class of kernels: calling one runs a known plan with no Python frame.
// Whatever it cannot finish (a first call, lending, an unusual struct, a refusal) goes to the `_launch` method.
#include "launcher.h"

#include <nanobind/stl/vector.h>
#include <structmember.h>

#include <list>
#include <optional>

#include "bare_calls.h"
#include "nesting.h"
#include "plan.h"
#include "refusal.h"
#include "scope.h"
#include "small_array.h"

namespace kk {
namespace {

struct Route {
    Plan* plan;
    nb::object object;
    // The arguments whose dtypes chose this plan's template instance, and those dtypes.
    std::vector<std::uint32_t> positions, dtypes;
    std::optional<Nesting> nesting;  // of the arguments, if some are structs

    bool fits(int device, const Argument* arguments, std::size_t count) const {
        if (plan->site.key != device || plan->slots.size() != count) return false;
        for (std::size_t i = 0; i < positions.size(); ++i) {
            const Argument& argument = arguments[positions[i]];
            if (argument.kind != Argument::Kind::array || argument.view.dtype != dtypes[i]) return false;
        }
        return true;
    }
};

struct Launcher {
    PyObject_HEAD vectorcallfunc call;
    std::list<Route>* routes;  // another thread may add one during a launch
};

enum Keyword { grid, threads, block, shared, device, stream, cluster, keyword_count };

// Never destroyed: it holds Python objects.
struct State {
    PyObject* keywords[keyword_count];
    PyObject* launch = PyUnicode_InternFromString("_launch");
    nb::dict device_keys;  // of the devices and specs that Python has resolved
    nb::object queue_of;   // (stream, device) -> Queue
}* state;

bool read_keywords(PyObject* names, PyObject* const* values, PyObject** options) {
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); ++i) {
        int keyword = 0;
        while (state->keywords[keyword] != PyTuple_GET_ITEM(names, i))
            if (++keyword == keyword_count) return false;
        if (values[i] != Py_None) options[keyword] = values[i];
    }
    return true;
}

// The device that the keywords and all arrays agree on, or `any_device`.
int read_arguments(PyObject* const* values, std::size_t count, PyObject* const* options, Argument* arguments) {
    int key = any_device;
    if (options[device]) {
        PyObject* known = PyDict_GetItem(state->device_keys.ptr(), options[device]);
        if (!known) return any_device;
        key = PyLong_AsLong(known);
    }
    for (std::size_t i = 0; i < count; ++i) {
        read_argument(values[i], arguments[i]);
        if (arguments[i].kind == Argument::Kind::other) return any_device;
        if (!arguments[i].has_memory() || arguments[i].view.device == any_device) continue;
        if (key != any_device && key != arguments[i].view.device) return any_device;
        key = arguments[i].view.device;
    }
    return key;
}

// Whether a stream takes a launch with only host arrays to another device.
bool leaves_the_host(PyObject* const* options, const StreamBase* named) {
    if (options[stream]) return !named;
    if (options[device]) return false;
    const StreamBase* current = current_stream(any_device);
    return current && current->device >> 16 != dlpack::cpu;
}

// Tries the routes that `is_candidate` picks, on flat arguments.
template <class Filter>
bool try_routes(const Launcher& self, PyObject* const* values, std::size_t count, PyObject* const* options,
                Filter is_candidate) {
    SmallArray<Argument, 64> arguments(count);
    const int key = read_arguments(values, count, options, arguments.data());
    const StreamBase* named = options[stream] ? as_stream(options[stream]) : nullptr;
    if ((named && named->device != key) || (key >> 16 == dlpack::cpu && leaves_the_host(options, named))) return false;
    for (const Route& route : *self.routes) {
        if (!is_candidate(route) || !route.fits(key, arguments.data(), count)) continue;
        Plan& plan = *route.plan;
        QueueRef foreign;
        if (options[stream] && !named)
            foreign = QueueRef(state->queue_of(nb::handle(options[stream]), plan.site.device));
        plan.run(arguments.data(), count,
                 {options[grid], options[threads], options[block], options[shared], options[cluster]},
                 named           ? &named->queue
                 : foreign.queue ? &foreign
                                 : nullptr);
        return true;
    }
    return false;
}

bool try_launch(const Launcher& self, PyObject* const* values, std::size_t count, PyObject* names) {
    PyObject* options[keyword_count] = {};
    if (diversions || self.routes->empty() || !read_keywords(names, values + count, options)) return false;
    if (!self.routes->front().nesting &&
        try_routes(self, values, count, options, [](const Route& route) { return !route.nesting; }))
        return true;
    for (const Route& nested : *self.routes) {
        if (!nested.nesting) continue;
        std::vector<nb::object> leaves;
        leaves.reserve(nested.plan->slots.size());
        if (!nested.nesting->flatten_items(values, count, leaves)) continue;
        SmallArray<PyObject*, 128> flat(leaves.size());
        for (std::size_t i = 0; i < leaves.size(); ++i) flat[i] = leaves[i].ptr();
        if (try_routes(self, flat.data(), leaves.size(), options,
                       [&](const Route& route) { return &route == &nested; }))
            return true;
    }
    return false;
}

PyObject* call(PyObject* self, PyObject* const* values, std::size_t flags, PyObject* names) {
    try {
        if (try_launch(*reinterpret_cast<Launcher*>(self), values, PyVectorcall_NARGS(flags), names)) Py_RETURN_NONE;
    } catch (const Refusal&) {
        // Python will meet the same refusal, and knows the names to report it with.
    } catch (std::exception& error) {
        return set_python_error(error);
    }
    // No destructor here: see gil.h for what can happen to a daemon thread in Python code.
    PyObject* method = PyObject_GetAttr(self, state->launch);
    PyObject* result = method ? PyObject_Vectorcall(method, values, flags, names) : nullptr;
    Py_XDECREF(method);
    return result;
}

PyObject* create(PyTypeObject* type, PyObject*, PyObject*) {
    inherit_vectorcall(type);
    auto* self = reinterpret_cast<Launcher*>(type->tp_alloc(type, 0));
    if (!self) return nullptr;
    self->call = call;
    self->routes = new std::list<Route>;
    return reinterpret_cast<PyObject*>(self);
}

void destroy(PyObject* self) {
    PyTypeObject* type = Py_TYPE(self);
    delete reinterpret_cast<Launcher*>(self)->routes;
    type->tp_free(self);
    Py_DECREF(type);
}

PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Launcher, call), READONLY, nullptr}, {}};
PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                       {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                       {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                       {Py_tp_members, members},
                       {}};
PyType_Spec spec = {"kernelkit._native.Launcher", sizeof(Launcher), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
                    slots};

}  // namespace

void bind_launcher(nb::module_& module) {
    state = new State;
    const char* names[] = {"grid", "threads", "block", "shared", "device", "stream", "cluster"};
    for (int i = 0; i < keyword_count; ++i) state->keywords[i] = PyUnicode_InternFromString(names[i]);
    const nb::handle type = PyType_FromSpec(&spec);
    module.attr("Launcher") = type;
    module.attr("device_keys") = state->device_keys;
    module.def("divert_launches", [](int change) { diversions += change; });
    module.def("set_queue_resolver", [](nb::object queue_of) { state->queue_of = queue_of; });
    const auto add_route = [type](nb::handle launcher, nb::object plan, std::vector<std::uint32_t> positions,
                                  std::vector<std::uint32_t> dtypes, nb::handle nesting) {
        if (!nb::isinstance(launcher, type)) throw nb::type_error("not a launcher");
        Route route{nb::cast<Plan*>(plan), plan, positions, dtypes, std::nullopt};
        auto& routes = *reinterpret_cast<Launcher*>(launcher.ptr())->routes;
        if (nesting.is_none()) return routes.push_front(std::move(route));
        route.nesting.emplace(nesting);
        routes.push_back(std::move(route));
    };
    module.def("add_route", add_route, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace kk
