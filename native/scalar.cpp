#include "scalar.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace kk {
namespace {

using Kind = Argument::Kind;
constexpr const char *wrong_type = "type", *out_of_range = "range";

// With constant sizes, so that no call is made. Every supported machine is little-endian.
void store(char* out, std::uint64_t pattern, unsigned size) {
    if (size == 4) std::memcpy(out, &pattern, 4);
    else if (size == 8) std::memcpy(out, &pattern, 8);
    else if (size == 2) std::memcpy(out, &pattern, 2);
    else *out = char(pattern);
}

nb::object as_int(const Argument& argument) {
    PyObject* object = argument.view.object;
    if (PyLong_CheckExact(object) || PyBool_Check(object)) return nb::borrow(object);
    PyObject* value =
        argument.kind == Kind::boolean ? PyLong_FromLong(PyObject_IsTrue(object)) : PyNumber_Index(object);
    if (!value) throw nb::python_error();
    return nb::steal(value);
}

const char* pack_integer(const Argument& argument, SlotKind kind, unsigned size, char* out) {
    if (argument.kind == Kind::real) return wrong_type;
    const nb::object number = as_int(argument);
    const unsigned bits = kind == SlotKind::boolean ? 1 : 8 * size;
    std::uint64_t pattern;
    if (kind == SlotKind::signed_integer) {
        int overflow;
        const long long value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
        const long long beyond = value >> (bits - 1);
        if (overflow || (beyond != 0 && beyond != -1)) return out_of_range;
        pattern = value;
    } else {
        pattern = PyLong_AsUnsignedLongLong(number.ptr());
        if (pattern == ~0ull && PyErr_Occurred()) return PyErr_Clear(), out_of_range;
        if (pattern >> (bits - 1) > 1) return out_of_range;
    }
    store(out, pattern, size);
    return nullptr;
}

// An integer too wide for a double, rounded to odd, so that rounding it again gives the nearest value.
double round_to_odd(const nb::object& number, double nearest) {
    const nb::object approximation = nb::steal(PyLong_FromDouble(nearest));
    std::uint64_t bits;
    std::memcpy(&bits, &nearest, 8);
    if (bits & 1 || approximation.equal(number)) return nearest;
    return std::nextafter(nearest, approximation < number ? INFINITY : -INFINITY);
}

// The nearest value with the given field widths, ties to even. Done on the bits, so that the caller's
// floating-point mode has no say. False if a finite value becomes infinite.
bool narrow(double value, int exponent_bits, int fraction_bits, std::uint32_t& result) {
    std::uint64_t bits;
    std::memcpy(&bits, &value, 8);
    const std::uint32_t sign = std::uint32_t(bits >> 63) << (exponent_bits + fraction_bits);
    const std::uint32_t infinity = ((1u << exponent_bits) - 1) << fraction_bits;
    const int biased = bits >> 52 & 2047;
    const std::uint64_t fraction = bits & ((1ull << 52) - 1);
    if (biased == 2047) {
        result = sign | infinity | (fraction ? 1u << (fraction_bits - 1) : 0);
        return true;
    }
    const int exponent = biased - 1023 + (1 << (exponent_bits - 1)) - 1;
    const int shift = std::min(52 - fraction_bits + std::max(1 - exponent, 0), 63);
    const std::uint64_t significand = fraction | std::uint64_t{biased != 0} << 52;
    const std::uint64_t rounded = (significand + (1ull << (shift - 1)) - 1 + (significand >> shift & 1)) >> shift;
    const std::uint64_t magnitude = (std::uint64_t(std::max(exponent - 1, 0)) << fraction_bits) + rounded;
    result = sign | std::uint32_t(magnitude);
    return magnitude < infinity;
}

const char* pack_float(const Argument& argument, SlotKind kind, unsigned size, char* out) {
    const nb::object number = argument.kind == Kind::real ? nb::borrow(argument.view.object) : as_int(argument);
    double value = PyFloat_CheckExact(number.ptr()) ? PyFloat_AS_DOUBLE(number.ptr()) : PyFloat_AsDouble(number.ptr());
    if (value == -1 && PyErr_Occurred()) return PyErr_Clear(), out_of_range;
    if (size == 8) return std::memcpy(out, &value, 8), nullptr;
    if (argument.kind == Kind::integer && std::fabs(value) >= 0x1p53) value = round_to_odd(number, value);
    const int exponent_bits = size == 2 && kind == SlotKind::floating ? 5 : 8;
    std::uint32_t pattern;
    if (!narrow(value, exponent_bits, 8 * size - 1 - exponent_bits, pattern)) return out_of_range;
    store(out, pattern, size);
    return nullptr;
}

}  // namespace

const char* pack_scalar(const Argument& argument, SlotKind kind, unsigned size, char* out) {
    PyObject* object = argument.view.object;
    if (kind == SlotKind::raw) {
        if (!PyBytes_CheckExact(object) || PyBytes_GET_SIZE(object) != Py_ssize_t(size)) return wrong_type;
        return std::memcpy(out, PyBytes_AS_STRING(object), size), nullptr;
    }
    if (argument.kind != Kind::integer && argument.kind != Kind::real && argument.kind != Kind::boolean)
        return wrong_type;
    const bool floating = kind == SlotKind::floating || kind == SlotKind::bfloat;
    return (floating ? pack_float : pack_integer)(argument, kind, size, out);
}

}  // namespace kk
