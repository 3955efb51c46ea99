#include "view.h"

#include <unordered_map>

#include "recycler.h"
#include "tensor_map.h"

namespace kk {
namespace {

using Kind = Argument::Kind;

// Remembers what Python said about an object, and holds the object so that its address is not reused.
template <class Value>
class Memo {
public:
    template <class Ask>
    Value get(PyObject* key, Ask ask) {
        Entry*& recent = recent_[(reinterpret_cast<std::uintptr_t>(key) * 0x9e3779b97f4a7c15u) >> 58];
        if (recent && recent->key.ptr() == key) return recent->value;
        auto found = entries_.find(key);
        if (found == entries_.end()) {
            const Value value = ask();
            if (entries_.size() >= 1024) forget();
            found = entries_.emplace(key, Entry{nb::borrow(key), value}).first;
        }
        recent = &found->second;
        return recent->value;
    }

private:
    struct Entry {
        nb::object key;
        Value value;
    };

    void forget() {
        const auto dropped = std::move(entries_);
        entries_.clear();
        recent_.fill(nullptr);
    }

    std::unordered_map<PyObject*, Entry> entries_;
    std::array<Entry*, 64> recent_{};
};

struct TypeInfo {
    Kind kind;
    const Library* library;  // null for a Buffer
};

struct ElementType {
    std::uint32_t code;
    std::int64_t size;
};

// Never destroyed: these hold Python objects.
struct State {
    nb::object classify_type, dtype_code;
    PyTypeObject* strided;
    Memo<TypeInfo> types;
    Memo<ElementType> numpy_dtypes;
    PyObject* is_neg = PyUnicode_InternFromString("is_neg");
    PyObject* is_conj = PyUnicode_InternFromString("is_conj");
    PyObject* requires_grad = PyUnicode_InternFromString("requires_grad");
    PyObject* dlpack = PyUnicode_InternFromString("__dlpack__");
    nb::object stream_keyword = nb::make_tuple(nb::steal(PyUnicode_InternFromString("stream")));
    nb::object no_sync = nb::int_(-1);
}* state;

bool is_true(PyObject* result) { return nb::steal(result ? result : throw nb::python_error()).is(Py_True); }

// The leading fields of an ndarray, which are part of NumPy's stable ABI.
struct NumpyArray {
    PyObject_HEAD char* data;
    int ndim;
    Py_ssize_t *shape, *strides;
    PyObject *base, *dtype;
    int flags;
};

// Where the axes of a view that may be in any order go.
struct Axes {
    std::vector<std::int64_t>* record;

    // `stride_of` gives bytes.
    template <class Extent, class Stride>
    void read(View& view, int count, const Extent* shape, std::int64_t item_size, Stride stride_of) const {
        if (record) record->push_back(count);
        view.end = item_size;
        for (int axis = count; axis-- > 0;) {
            const std::int64_t stride = stride_of(axis, view.end);
            (stride < 0 ? view.first : view.end) += stride * (shape[axis] - 1);
            if (record) record->push_back(shape[axis]), record->push_back(stride);
        }
        if (!view.bytes) view.first = view.end = 0;
    }
};

bool read_numpy(View& view, const Axes* axes) {
    constexpr int c_contiguous = 0x1, writeable = 0x400;
    const auto* array = reinterpret_cast<NumpyArray*>(view.object);
    const ElementType element = state->numpy_dtypes.get(array->dtype, [&] {
        const nb::handle dtype(array->dtype);
        return ElementType{nb::cast<std::uint32_t>(state->dtype_code(dtype)),
                           nb::cast<std::int64_t>(dtype.attr("itemsize"))};
    });
    view.device = dlpack::cpu << 16;
    view.flags =
        (array->flags & c_contiguous ? View::contiguous : 0u) | (array->flags & writeable ? View::writable : 0u);
    view.dtype = element.code;
    view.address = reinterpret_cast<std::uintptr_t>(array->data);
    view.bytes = element.size;
    for (int axis = 0; axis < array->ndim; ++axis) view.bytes *= array->shape[axis];
    if (array->ndim && array->shape[array->ndim - 1] == 3) view.flags |= View::last_axis_of_3;
    view.first = 0, view.end = view.bytes;
    if (axes)
        axes->read(view, array->ndim, array->shape, element.size, [&](int axis, auto) { return array->strides[axis]; });
    return true;
}

bool read_tensor(const dlpack::Tensor& tensor, View& view, const Axes* axes) {
    std::int64_t count = 1;
    bool contiguous = true;
    for (int axis = tensor.ndim; axis-- > 0; count *= tensor.shape[axis])
        contiguous &= !tensor.strides || tensor.shape[axis] == 1 || tensor.strides[axis] == count;
    view.device = tensor.device_key();
    view.flags = View::writable | (contiguous || !count ? View::contiguous : 0u);
    view.dtype = tensor.dtype;
    view.address = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
    view.bytes = count * tensor.item_size();
    if (tensor.ndim && tensor.shape[tensor.ndim - 1] == 3) view.flags |= View::last_axis_of_3;
    view.first = 0, view.end = view.bytes;
    if (axes)
        axes->read(view, tensor.ndim, tensor.shape, tensor.item_size(), [&](int axis, std::int64_t packed) {
            return tensor.strides ? tensor.strides[axis] * tensor.item_size() : packed;
        });
    const int type = view.device >> 16;
    return (type == dlpack::cpu || type == dlpack::cuda) && (tensor.data || !count);
}

bool read_torch(View& view, const Axes* axes) {
    dlpack::Tensor tensor;
    if (view.library->exchange->borrow(view.object, &tensor)) return PyErr_Clear(), false;
    if (axes && axes->record) return read_tensor(tensor, view, axes);  // for a fingerprint; the launch asks the rest
    // A lazily negated or conjugated tensor points at memory that holds other values.
    return read_tensor(tensor, view, axes) && !is_true(PyObject_CallMethodNoArgs(view.object, state->is_neg)) &&
           ((view.dtype & 255) != dlpack::complex_code ||
            !is_true(PyObject_CallMethodNoArgs(view.object, state->is_conj)));
}

bool read_capsule(View& view, const Axes* axes) {
    PyObject* arguments[] = {view.object, state->no_sync.ptr()};
    const nb::object capsule =
        nb::steal(PyObject_VectorcallMethod(state->dlpack, arguments, 1, state->stream_keyword.ptr()));
    if (!capsule.is_valid()) return PyErr_Clear(), false;
    std::uint64_t flags;
    const dlpack::Tensor* tensor = dlpack::peek(capsule.ptr(), flags);
    return tensor && !flags && read_tensor(*tensor, view, axes);
}

bool read_array(const Library& library, View& view, const Axes* axes) {
    view.library = &library;
    view.source = view.object;
    view.usage = nullptr;
    switch (library.reader) {
        case Library::Reader::numpy:
            return read_numpy(view, axes);
        case Library::Reader::torch:
            return read_torch(view, axes);
        case Library::Reader::capsule:
            return read_capsule(view, axes);
        default:
            return false;
    }
}

TypeInfo classify(PyTypeObject* type) {
    if (PyType_IsSubtype(type, reinterpret_cast<PyTypeObject*>(nb::type<Buffer>().ptr())))
        return {Kind::array, nullptr};
    if (nb::type<TensorMap>().is(reinterpret_cast<PyObject*>(type))) return {Kind::tensor_map, nullptr};
    if (nb::type<ReadOnly>().is(reinterpret_cast<PyObject*>(type))) return {Kind::read_only, nullptr};
    const nb::object answer = state->classify_type(nb::handle(reinterpret_cast<PyObject*>(type)));
    if (nb::isinstance<Library>(answer)) return {Kind::array, nb::cast<Library*>(answer)};
    return {nb::cast<Kind>(answer), nullptr};
}

// Its array is read afresh, so that a launch treats it as it would treat the array.
[[gnu::noinline]] void read_tensor_map(PyObject* object, Argument& argument) {
    if (nb::inst_ready(object)) {
        argument.map = nb::inst_ptr<TensorMap>(object);
        read_other_argument(argument.map->array.ptr(), argument, nullptr);
        if (argument.kind == Kind::array && argument.map->describes(argument.view)) {
            argument.kind = Kind::tensor_map;
            return;
        }
    }
    argument.kind = Kind::other;
    argument.view.object = object;
}

[[gnu::noinline]] void read_read_only(PyObject* object, Argument& argument, std::vector<std::int64_t>* record) {
    argument.kind = Kind::other;
    if (!nb::inst_ready(object)) return;
    read_other_argument(nb::inst_ptr<ReadOnly>(object)->array.ptr(), argument, record);
    if (argument.kind == Kind::array) argument.view.flags |= View::only_read;
    else argument.view.object = object;
}

// None for anything but a plain tensor that a launch can read.
nb::object wrap_read_only(nb::handle array) {
    Argument argument;
    read_argument(array.ptr(), argument);
    const View& view = argument.view;
    const bool is_plain = argument.kind == Kind::array && view.source == array.ptr() && view.library->exchange;
    return is_plain ? nb::cast(ReadOnly{nb::borrow(array)}) : nb::none();
}

void init_buffer(Buffer* self, int device, nb::object allocation, std::uintptr_t base, std::int64_t offset,
                 std::uint32_t dtype, std::int64_t bytes, unsigned flags, nb::object library, nb::object source,
                 nb::object usage) {
    const View view{device,       flags,
                    dtype,        base + offset,
                    bytes,        library.is_none() ? nullptr : nb::cast<Library*>(library),
                    source.ptr(), usage.is_none() ? nullptr : nb::cast<Usage*>(usage),
                    nullptr,      0,
                    bytes};
    new (self) Buffer{view, allocation, library, source, usage, offset};
}

void set_exchange(Library& self, nb::capsule capsule) {
    const auto* api = static_cast<const dlpack::ExchangeApi*>(capsule.data());
    while (api && api->major > 1) api = api->previous;
    if (!api || !api->borrow) return;
    self.exchange = api;
    self.reader = Library::Reader::torch;
}

}  // namespace

Buffer::~Buffer() {
    if (recycler) recycle(*this);
}

void read_other_argument(PyObject* object, Argument& argument, std::vector<std::int64_t>* record) {
    const bool is_strided = Py_TYPE(object) == state->strided && nb::inst_ready(object);
    if (is_strided) object = nb::inst_ptr<Strided>(object)->array.ptr();
    PyTypeObject* type = Py_TYPE(object);
    argument.view.object = object;
    const TypeInfo info = state->types.get(reinterpret_cast<PyObject*>(type), [&] { return classify(type); });
    argument.kind = info.kind;
    if (info.kind != Kind::array) {
        if (info.kind == Kind::tensor_map) read_tensor_map(object, argument);
        else if (info.kind == Kind::read_only) read_read_only(object, argument, record);
        return;
    }
    if (info.library) {
        const Axes axes{record};
        if (!read_array(*info.library, argument.view, is_strided || record ? &axes : nullptr))
            argument.kind = Kind::other;
    } else if (nb::inst_ready(object)) {
        argument.view = nb::inst_ptr<Buffer>(object)->view;
        argument.view.object = object;
    } else {
        argument.kind = Kind::other;
    }
    if (is_strided) argument.view.flags |= View::contiguous;
}

bool needs_gradient(const View& view) {
    return view.library && view.library->grad_enabled && is_true(PyObject_GetAttr(view.source, state->requires_grad)) &&
           view.library->grad_enabled().is(Py_True);
}

void bind_views(nb::module_& module) {
    state = new State;
    module.def("set_classifiers", [](nb::object classify_type, nb::object dtype_code) {
        state->classify_type = classify_type;
        state->dtype_code = dtype_code;
    });
    nb::enum_<Kind>(module, "Kind")
        .value("other", Kind::other)
        .value("none", Kind::none)
        .value("boolean", Kind::boolean)
        .value("integer", Kind::integer)
        .value("real", Kind::real);
    nb::class_<Library>(module, "Library")
        .def(nb::init<>())
        .def("read_as_numpy", [](Library& self) { self.reader = Library::Reader::numpy; })
        .def("read_by_capsule", [](Library& self) { self.reader = Library::Reader::capsule; })
        .def("read_by_exchange_api", set_exchange)
        .def_rw("current_queue", &Library::current_queue)
        .def_rw("before_launch", &Library::before_launch)
        .def_rw("grad_enabled", &Library::grad_enabled)
        .def_rw("mark_written", &Library::mark_written)
        .def_rw("unknown_stream", &Library::unknown_stream);
    const nb::handle strided = nb::class_<Strided>(module, "Strided", nb::is_final())
                                   .def(nb::init<nb::object>())
                                   .def_ro("array", &Strided::array)
                                   .def("__repr__", [](const Strided& self) {
                                       return nb::str("kernelkit.strided({!r})").format(self.array);
                                   });
    state->strided = reinterpret_cast<PyTypeObject*>(strided.ptr());
    const auto optional = nb::arg().none();
    nb::class_<ReadOnly>(module, "ReadOnly", nb::is_final())
        .def_ro("array", &ReadOnly::array)
        .def("__repr__", [](const ReadOnly& self) { return nb::str("kernelkit.readonly({!r})").format(self.array); });
    module.def("wrap_read_only", wrap_read_only, optional);
    nb::class_<Buffer>(module, "Buffer")
        .def("__init__", init_buffer, nb::arg(), optional, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             optional, optional, optional)
        .def_ro("_allocation", &Buffer::allocation)
        .def_ro("_usage", &Buffer::usage)
        .def("_keep_from_recycling", [](Buffer& self) { self.recycler.reset(); })
        .def("_set_reach",
             [](Buffer& self, std::int64_t first, std::int64_t end) { self.view.first = first, self.view.end = end; });
    module.attr("ANY_DEVICE") = any_device;
    module.attr("CONTIGUOUS") = unsigned{View::contiguous};
    module.attr("WRITABLE") = unsigned{View::writable};
    module.attr("ONLY_READ") = unsigned{View::only_read};
    module.attr("PER_DEVICE") = unsigned{View::per_device};
    module.attr("LAST_AXIS_OF_3") = unsigned{View::last_axis_of_3};
    module.attr("OWN_MEMORY") = unsigned{View::own_memory};
    module.attr("UNCHECKED") = unsigned{View::unchecked};
}

}  // namespace kk
