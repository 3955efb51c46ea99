#include "creator.h"

#include <cstring>
#include <unordered_map>

#include "bare_calls.h"
#include "launcher.h"

namespace kk {
namespace {

// The latest few. Both addresses would have to be given out again together for a stale entry to match.
struct Fresh {
    PyObject* array;
    std::uintptr_t address;
    void* stream;
};
std::array<Fresh, 4> fresh{};
unsigned fresh_count = 0;

struct Creator {
    PyTypeObject* plain_type;
    const Library* library;
    nb::object on_host, on_current_gpu, current_gpu;  // these may be None; the last, where there is one GPU
    nb::tuple arguments;                              // of the first two
    nb::object otherwise;                             // (like) -> array, which also words any error

    nb::object create(nb::handle like) const {
        dlpack::Tensor model;
        if (Py_TYPE(like.ptr()) == plain_type && library->exchange && !library->exchange->borrow(like.ptr(), &model)) {
            const int type = model.device_key() >> 16, ordinal = model.device_key() & 0xffff;
            const bool is_gpu = type == dlpack::cuda && !on_current_gpu.is_none() && is_current(ordinal);
            if (is_gpu || (type == dlpack::cpu && !on_host.is_none()))
                if (PyObject* made =
                        PyObject_Call((is_gpu ? on_current_gpu : on_host).ptr(), arguments.ptr(), nullptr)) {
                    if (is_gpu) remember(made, ordinal);
                    return nb::steal(made);
                }
        }
        PyErr_Clear();
        return otherwise(like);
    }

    bool is_current(int ordinal) const { return current_gpu.is_none() || nb::cast<int>(current_gpu()) == ordinal; }

    void remember(PyObject* made, int ordinal) const {
        dlpack::Tensor tensor;
        void* stream;
        if (library->exchange->borrow(made, &tensor) ||
            library->exchange->current_stream(dlpack::cuda, ordinal, &stream))
            return PyErr_Clear();
        fresh[fresh_count++ % fresh.size()] = {made, reinterpret_cast<std::uintptr_t>(tensor.data), stream};
    }
};

// What `empty(shape, dtype, like=array)` did last for this very shape, which an op keeps in its plan.
struct Shortcut {
    nb::object shape, dtype, array_class, creator;
    const Creator* native;  // if `creator` is one
};

// Never destroyed: these hold Python objects.
auto& shortcuts = *new std::unordered_map<PyObject*, Shortcut>;
PyObject *long_way, *like_keyword;

void add_shortcut(nb::tuple shape, nb::object dtype, nb::object array_class, nb::object creator) {
    if (shortcuts.size() >= 1024) std::exchange(shortcuts, {});
    const Creator* native = nb::isinstance<Creator>(creator) ? nb::inst_ptr<Creator>(creator) : nullptr;
    std::exchange(shortcuts[shape.ptr()], {shape, dtype, array_class, creator, native});
}

PyObject* empty(PyObject*, PyObject* const* values, Py_ssize_t count, PyObject* names) {
    const bool has_form =
        count == 2 && names && PyTuple_GET_SIZE(names) == 1 && PyTuple_GET_ITEM(names, 0) == like_keyword;
    const auto found = has_form && !diversions ? shortcuts.find(values[0]) : shortcuts.end();
    if (found == shortcuts.end() || !found->second.dtype.is(values[1]) ||
        !found->second.array_class.is(nb::handle(values[2]).type()))
        return PyObject_Vectorcall(long_way, values, count, names);
    try {
        const nb::object creator = found->second.creator;  // another thread may drop the shortcut meanwhile
        const Creator* native = found->second.native;
        return (native ? native->create(values[2]) : creator(nb::handle(values[2]))).release().ptr();
    } catch (std::exception& error) {
        return set_python_error(error);
    }
}

nb::object with_shortcuts(nb::object function, const char* documentation) {
    long_way = function.release().ptr();
    like_keyword = PyUnicode_InternFromString("like");
    static PyMethodDef method{"empty", as_method(empty), METH_FASTCALL | METH_KEYWORDS, strdup(documentation)};
    return nb::steal(PyCFunction_NewEx(&method, nullptr, nb::str("kernelkit").ptr()));
}

}  // namespace

bool take_if_fresh(const View& view, void* stream) {
    for (Fresh& each : fresh)
        if (each.array == view.object)
            return each.array = nullptr, each.address == view.address && each.stream == stream;
    return false;
}

void bind_creators(nb::module_& module) {
    const auto init = [](Creator* self, nb::type_object plain_type, const Library* library, nb::object on_host,
                         nb::object on_current_gpu, nb::object current_gpu, nb::tuple arguments, nb::object otherwise) {
        new (self) Creator{reinterpret_cast<PyTypeObject*>(plain_type.ptr()),
                           library,
                           on_host,
                           on_current_gpu,
                           current_gpu,
                           arguments,
                           otherwise};
    };
    const auto optional = nb::arg().none();
    nb::class_<Creator>(module, "Creator")
        .def("__init__", init, nb::arg(), nb::arg(), optional, optional, optional, nb::arg(), nb::arg())
        .def("__call__", &Creator::create);
    module.def("add_shortcut", add_shortcut);
    module.def("with_shortcuts", with_shortcuts);
}

}  // namespace kk
