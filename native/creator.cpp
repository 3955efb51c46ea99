#include "creator.h"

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
    nb::object on_host, on_current_gpu, current_gpu;  // these may be None
    nb::tuple arguments;                              // of the first two
    nb::object otherwise;                             // (like) -> array, which also words any error

    nb::object create(nb::handle like) const {
        dlpack::Tensor model;
        if (Py_TYPE(like.ptr()) == plain_type && library->exchange && !library->exchange->borrow(like.ptr(), &model)) {
            const int type = model.device_key() >> 16, ordinal = model.device_key() & 0xffff;
            const bool is_gpu = type == dlpack::cuda && !on_current_gpu.is_none() && !current_gpu.is_none() &&
                                nb::cast<int>(current_gpu()) == ordinal;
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

    void remember(PyObject* made, int ordinal) const {
        dlpack::Tensor tensor;
        void* stream;
        if (library->exchange->borrow(made, &tensor) ||
            library->exchange->current_stream(dlpack::cuda, ordinal, &stream))
            return PyErr_Clear();
        fresh[fresh_count++ % fresh.size()] = {made, reinterpret_cast<std::uintptr_t>(tensor.data), stream};
    }
};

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
        .def("create", &Creator::create);
}

}  // namespace kk
