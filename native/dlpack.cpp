#include "dlpack.h"

#include <nanobind/stl/vector.h>

#include <vector>

namespace nb = nanobind;

namespace kk::dlpack {
namespace {

constexpr const char *plain_name = "dltensor", *versioned_name = "dltensor_versioned";

nb::tuple read_capsule(nb::handle capsule) {
    std::uint64_t flags;
    const Tensor* tensor = peek(capsule.ptr(), flags);
    if (!tensor) throw nb::value_error("__dlpack__() did not return a DLPack 1.x capsule");
    const std::vector<std::int64_t> shape(tensor->shape, tensor->shape + tensor->ndim);
    nb::object strides = nb::none();
    if (tensor->strides) strides = nb::cast(std::vector(tensor->strides, tensor->strides + tensor->ndim));
    return nb::make_tuple(tensor->device_key(), reinterpret_cast<std::uintptr_t>(tensor->data), tensor->byte_offset,
                          tensor->dtype, shape, strides, !(flags & (read_only_flag | copied_flag)));
}

template <class Header>
struct Export {
    Header header{};
    std::vector<std::int64_t> shape, strides;
    nb::object owner;

    static constexpr const char* name = std::is_same_v<Header, Versioned> ? versioned_name : plain_name;

    static void release(Header* header) {
        if (!nb::is_alive()) return;
        nb::gil_scoped_acquire lock;
        delete static_cast<Export*>(header->context);
    }

    static void release_unless_consumed(PyObject* capsule) {
        if (!PyCapsule_IsValid(capsule, name)) return;
        nb::error_scope pending_error;
        release(static_cast<Header*>(PyCapsule_GetPointer(capsule, name)));
    }

    nb::object into_capsule(Tensor tensor) {
        tensor.ndim = shape.size();
        tensor.shape = shape.data();
        tensor.strides = strides.data();
        header.tensor = tensor;
        header.context = this;
        header.deleter = release;
        return nb::steal(PyCapsule_New(&header, name, release_unless_consumed));
    }
};

nb::object make_capsule(nb::object owner, int device_key, std::uintptr_t data, std::uint64_t offset,
                        std::uint32_t dtype, std::vector<std::int64_t> shape, std::vector<std::int64_t> strides,
                        bool writable, bool versioned) {
    const Tensor tensor{reinterpret_cast<void*>(data), device_key >> 16, device_key & 0xffff, 0, dtype, {}, {}, offset};
    if (!versioned) return (new Export<Managed>{{}, shape, strides, owner})->into_capsule(tensor);
    const Versioned header{1, 0, nullptr, nullptr, writable ? 0 : read_only_flag, {}};
    return (new Export<Versioned>{header, shape, strides, owner})->into_capsule(tensor);
}

}  // namespace

const Tensor* peek(PyObject* capsule, std::uint64_t& flags) {
    flags = 0;
    if (PyCapsule_IsValid(capsule, plain_name))
        return &static_cast<Managed*>(PyCapsule_GetPointer(capsule, plain_name))->tensor;
    if (!PyCapsule_IsValid(capsule, versioned_name)) return nullptr;
    const auto* versioned = static_cast<Versioned*>(PyCapsule_GetPointer(capsule, versioned_name));
    if (versioned->major != 1) return nullptr;
    flags = versioned->flags;
    return &versioned->tensor;
}

void bind(nb::module_& module) {
    module.def("read_capsule", read_capsule);
    module.def("make_capsule", make_capsule);
}

}  // namespace kk::dlpack
