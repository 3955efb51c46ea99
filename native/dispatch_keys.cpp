#include "dispatch_keys.h"

#include <nanobind/stl/vector.h>

#include <cstdint>
#include <vector>

namespace kk {
namespace {

bool (*is_included)(std::uint16_t key);
auto& keys = *new std::vector<std::uint16_t>;

PyObject* has_dispatch_key(PyObject*, PyObject*) {
    for (const std::uint16_t key : keys)
        if (is_included(key)) Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}

PyMethodDef methods[] = {{"has_dispatch_key", has_dispatch_key, METH_NOARGS, nullptr}, {}};

}  // namespace

void bind_dispatch_keys(nanobind::module_& module) {
    module.def("watch_dispatch_keys", [](std::uintptr_t function, std::vector<std::uint16_t> watched) {
        is_included = reinterpret_cast<decltype(is_included)>(function);
        keys = std::move(watched);
    });
    if (PyModule_AddFunctions(module.ptr(), methods)) throw nanobind::python_error();
}

}  // namespace kk
