#include "numpy_allocator.h"

#include <cstdint>
#include <cstring>

namespace nb = nanobind;

namespace kk {
namespace {

// NumPy's PyDataMem_Handler and its places in the C API's table. Both are part of NumPy's stable ABI.
struct Handler {
    char name[127];
    std::uint8_t version;
    void* context;
    void* (*malloc)(void* context, std::size_t size);
    void* (*calloc)(void* context, std::size_t count, std::size_t size);
    void* (*realloc)(void* context, void* memory, std::size_t size);
    void (*free)(void* context, void* memory, std::size_t size);
};
constexpr int set_handler_place = 304, get_handler_place = 305;
constexpr const char* capsule_name = "mem_handler";

template <class Function>
Function* numpy_function(int place) {
    // The module that defines it has another name in NumPy 1.
    const nb::object table = nb::module_::import_("numpy").attr("empty").attr("__self__").attr("_ARRAY_API");
    return reinterpret_cast<Function*>(static_cast<void**>(nb::cast<nb::capsule>(table).data())[place]);
}

nb::object checked(PyObject* result) {
    if (!result) throw nb::python_error();
    return nb::steal(result);
}

// Wraps the allocator in use, since that may be the user's own. Each array keeps its allocator alive.
struct Filling {
    Handler handler;
    nb::capsule inner_owner;
    const Handler& inner;
    std::uint8_t byte;
};

void* allocate_and_fill(void* context, std::size_t size) {
    const auto& self = *static_cast<Filling*>(context);
    void* memory = self.inner.malloc(self.inner.context, size);
    return memory ? std::memset(memory, self.byte, size) : nullptr;
}

template <auto member, class... Arguments>
auto pass_on(void* context, Arguments... arguments) {
    const Handler& inner = static_cast<Filling*>(context)->inner;
    return (inner.*member)(inner.context, arguments...);
}

nb::capsule filling_allocator(std::uint8_t byte) {
    const auto current = nb::cast<nb::capsule>(checked(numpy_function<PyObject*()>(get_handler_place)()));
    const Handler handler{"kernelkit_filling",
                          1,
                          nullptr,
                          allocate_and_fill,
                          pass_on<&Handler::calloc, std::size_t, std::size_t>,
                          pass_on<&Handler::realloc, void*, std::size_t>,
                          pass_on<&Handler::free, void*, std::size_t>};
    auto* filling = new Filling{handler, current, *static_cast<const Handler*>(current.data()), byte};
    filling->handler.context = filling;
    return nb::capsule(&filling->handler, capsule_name, [](void* pointer) noexcept {
        delete static_cast<Filling*>(static_cast<Handler*>(pointer)->context);
    });
}

// For this thread or task. Returns the allocator that it replaces.
nb::object set_allocator(nb::capsule allocator) {
    return checked(numpy_function<PyObject*(PyObject*)>(set_handler_place)(allocator.ptr()));
}

}  // namespace

void bind_numpy_allocator(nb::module_& module) {
    module.def("filling_numpy_allocator", filling_allocator);
    module.def("set_numpy_allocator", set_allocator);
}

}  // namespace kk
