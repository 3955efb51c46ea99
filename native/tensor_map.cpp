#include "tensor_map.h"

#include <algorithm>

#include "refusal.h"

namespace kk {
namespace {

constexpr std::int64_t granule = 16, most_box = 256, most_extent = 1ll << 32, stride_limit = 1ll << 40;

// Extents, and strides in bytes.
struct Axes {
    std::vector<std::int64_t> numbers;  // as `read_argument` records them

    int count() const { return numbers[0]; }
    // Counted from the fastest.
    std::int64_t extent(int axis) const { return numbers[1 + 2 * axis]; }
    std::int64_t stride(int axis) const { return numbers[2 + 2 * axis]; }
    // The axis as the user counts it.
    int name(int axis) const { return count() - 1 - axis; }
};

void read_layout(nb::handle buffer, Axes& axes) {
    const nb::object layout = buffer.attr("_layout"), shape = layout[0], strides = layout[1];
    axes.numbers.push_back(nb::len(shape));
    for (int axis = axes.count(); axis-- > 0;)
        axes.numbers.insert(axes.numbers.end(),
                            {nb::cast<std::int64_t>(shape[axis]), nb::cast<std::int64_t>(strides[axis])});
}

// Types that the engine lacks are copied as unsigned integers, unless it could then add them up wrongly.
int element_type(std::uint32_t dtype) {
    enum { uint8, uint16, uint32, int32, uint64, int64, float16, float32, float64, bfloat16 };
    enum { signed_kind = 0, unsigned_kind = 1, float_kind = 2, bfloat_kind = 4, bool_kind = 6, e4m3 = 10, e5m2 = 12 };
    const unsigned kind = dtype & 255, bits = dtype >> 8 & 255, lanes = dtype >> 16;
    const bool is_signed = kind == signed_kind, is_integer = is_signed || kind == unsigned_kind;
    if (lanes != 1) throw Refusal{"dtype"};
    if (bits == 8 && (is_integer || kind == bool_kind || kind == e4m3 || kind == e5m2)) return uint8;
    if (bits == 16 && is_integer) return uint16;
    if (bits == 32 && is_integer) return is_signed ? int32 : uint32;
    if (bits == 64 && is_integer) return is_signed ? int64 : uint64;
    if (bits == 16 && kind == bfloat_kind) return bfloat16;
    if (kind == float_kind && (bits == 16 || bits == 32 || bits == 64))
        return bits == 16 ? float16 : bits == 32 ? float32 : float64;
    throw Refusal{"dtype"};
}

// Clamped if it overflows: the limits will refuse it.
std::int64_t read_integer(PyObject* object, const char* reason) {
    if (PyBool_Check(object)) throw Refusal{reason};
    const Py_ssize_t value = PyNumber_AsSsize_t(object, nullptr);
    if (value != -1 || !PyErr_Occurred()) return value;
    PyErr_Clear();
    throw Refusal{reason};
}

// Takes the caller's axes in place of the array's. They must stay within its memory.
void replace_axes(Axes& axes, nb::handle shape, nb::handle strides, std::int64_t item_size) {
    const auto is_sequence = [](nb::handle each) { return PyTuple_Check(each.ptr()) || PyList_Check(each.ptr()); };
    if (!is_sequence(shape) || !is_sequence(strides) || nb::len(shape) != nb::len(strides)) throw Refusal{"bad axes"};
    const auto reach = [&] {  // the limits will refuse what is left out here
        __int128 end = item_size;
        for (int axis = 0; axis < axes.count(); ++axis) {
            if (axes.extent(axis) < 1) return std::int64_t(0);
            if (axes.stride(axis) > 0 && end < INT64_MAX) end += __int128(axes.stride(axis)) * (axes.extent(axis) - 1);
        }
        return std::int64_t(std::min<__int128>(end, INT64_MAX));
    };
    const std::int64_t available = reach();
    const nb::tuple extents(shape), steps(strides);
    axes.numbers.assign(1, extents.size());
    for (int axis = axes.count(); axis-- > 0;) {
        const std::int64_t step = std::clamp(read_integer(steps[axis].ptr(), "bad axes"), -stride_limit, stride_limit);
        axes.numbers.insert(axes.numbers.end(), {read_integer(extents[axis].ptr(), "bad axes"), step * item_size});
    }
    if (reach() > available) throw Refusal{"reach", 0, reach(), available};
}

void set_axes(Tiling& tiling, const Axes& axes, std::int64_t item_size) {
    if (axes.count() < 1 || axes.count() > Tiling::most_axes) throw Refusal{"rank", 0, axes.count(), Tiling::most_axes};
    tiling.rank = axes.count();
    for (int axis = 0; axis < axes.count(); ++axis) {
        const std::int64_t extent = axes.extent(axis);
        if (extent < 1 || extent > most_extent) throw Refusal{"extent", axes.name(axis), extent, most_extent};
        tiling.extents[axis] = extent;
    }
    if (axes.extent(0) > 1 && axes.stride(0) != item_size)
        throw Refusal{"last stride", axes.name(0), axes.stride(0), item_size};
    std::int64_t packed = axes.extent(0) * item_size;
    for (int axis = 1; axis < axes.count(); ++axis) {
        // Libraries give an axis of one element any stride, since it is never taken.
        const std::int64_t stride = axes.extent(axis) > 1
                                        ? axes.stride(axis)
                                        : std::min((packed + granule - 1) & -granule, stride_limit - granule);
        if (stride < 0 || stride >= stride_limit) throw Refusal{"stride range", axes.name(axis), stride, stride_limit};
        if (stride % granule) throw Refusal{"stride", axes.name(axis), stride, granule};
        tiling.strides[axis] = stride;
        if (__builtin_mul_overflow(stride, axes.extent(axis), &packed) || packed > stride_limit) packed = stride_limit;
    }
}

void set_box(Tiling& tiling, nb::handle box, std::int64_t item_size, std::int64_t most_bytes) {
    const bool is_sequence = PyTuple_Check(box.ptr()) || PyList_Check(box.ptr());
    const nb::tuple sizes = is_sequence ? nb::tuple(box) : nb::make_tuple(box);
    if (!is_sequence) read_integer(box.ptr(), "bad box");
    if (sizes.size() != tiling.rank) throw Refusal{"box rank", 0, std::int64_t(sizes.size()), tiling.rank};
    std::int64_t bytes = item_size;
    for (unsigned axis = 0; axis < tiling.rank; ++axis) {
        const std::int64_t size = read_integer(sizes[axis].ptr(), "bad box");
        if (size < 1 || size > most_box) throw Refusal{"box axis", axis, size, most_box};
        bytes *= tiling.box[tiling.rank - 1 - axis] = size;
    }
    if (const std::int64_t row = tiling.box[0] * item_size; row % granule) throw Refusal{"box row", 0, row, granule};
    if (bytes > most_bytes) throw Refusal{"box size", 0, bytes, most_bytes};
}

void set_swizzle(Tiling& tiling, nb::handle swizzle, std::int64_t item_size) {
    if (swizzle.is_none()) return;
    const std::int64_t span = read_integer(swizzle.ptr(), "bad swizzle"), row = tiling.box[0] * item_size;
    if (span != 32 && span != 64 && span != 128) throw Refusal{"bad swizzle"};
    if (row > span) throw Refusal{"swizzle", 0, row, span};
    tiling.swizzle = span == 32 ? 1 : span == 64 ? 2 : 3;
}

// `encoder_for` takes a device's key. None for an array that Python has to make a view of first.
nb::object make_tensor_map(nb::handle array, nb::handle box, nb::handle swizzle, nb::handle shape, nb::handle strides,
                           nb::handle encoder_for) {
    Argument argument;
    Axes axes;
    axes.numbers.reserve(1 + 2 * Tiling::most_axes);
    // A read that records axes lets a negated tensor pass.
    read_argument(array.ptr(), argument);
    if (argument.kind == Argument::Kind::array) read_argument(array.ptr(), argument, &axes.numbers);
    const View& view = argument.view;
    if (argument.kind != Argument::Kind::array || view.flags & (View::unchecked | View::per_device)) return nb::none();
    if (axes.numbers.empty()) read_layout(view.object, axes);
    const nb::object encoder_object = encoder_for(view.device);
    TileEncoder& encoder = nb::cast<TileEncoder&>(encoder_object);

    Tiling tiling{};
    tiling.element_type = element_type(view.dtype);
    const std::int64_t item_size = (view.dtype >> 8 & 255) / 8;
    if (!shape.is_none() || !strides.is_none()) replace_axes(axes, shape, strides, item_size);
    set_axes(tiling, axes, item_size);
    if (view.address % granule) throw Refusal{"alignment", 0, std::int64_t(view.address % granule), granule};
    tiling.address = view.address;
    // The engine stores whole granules, and so would write what lies after each row.
    if (const std::int64_t row = axes.extent(0) * item_size; row % granule && counts_as_written(view))
        throw Refusal{"ragged row", 0, row, granule};
    set_box(tiling, box, item_size, encoder.most_box_bytes);
    set_swizzle(tiling, swizzle, item_size);
    return nb::cast(TensorMap{nb::borrow(array), view.address, view.bytes, encoder.encode(tiling)});
}

}  // namespace

void bind_tensor_maps(nb::module_& module) {
    nb::class_<TileEncoder>(module, "TileEncoder");
    nb::class_<TensorMap>(module, "TensorMap", nb::is_final())
        .def_ro("_array", &TensorMap::array)
        .def("__repr__", [](const TensorMap& self) {
            return nb::str("<kernelkit tensor map of {:,} bytes at {:#x}>").format(self.bytes, self.address);
        });
    const auto optional = nb::arg().none();
    module.def("make_tensor_map", make_tensor_map, optional, optional, optional, optional, optional, nb::arg());
}

}  // namespace kk
