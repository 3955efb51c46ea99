#include "fingerprint.h"

#include <cstring>
#include <vector>

#include "bare_calls.h"
#include "small_array.h"
#include "view.h"

namespace kk {
namespace {

nb::object* stand_in;  // (value) -> a Buffer for an array, else something hashable. Never destroyed.

// Starts each value's part of a fingerprint. No part is the beginning of another, so parts cannot run together.
enum Tag : std::int64_t { none, no, yes, integer, real, object, array, overlap };

struct Seen {
    int device;
    std::uintptr_t address, first, end;
    PyObject* memory;  // on a device without addresses, what `address` counts from
};

// Freeing a block of this size would make malloc tidy up its small ones, on every call.
std::vector<std::int64_t>& spare_numbers = *new std::vector<std::int64_t>;

class Fingerprint {
public:
    explicit Fingerprint(std::size_t count) : numbers_(std::move(spare_numbers)), arrays_(count) { numbers_.clear(); }
    ~Fingerprint() { spare_numbers = std::move(numbers_); }

    void add(PyObject* value, bool may_ask = true) {
        if (add_plain(value)) return;
        Argument argument;
        const std::size_t start = numbers_.size();
        numbers_.push_back(array);
        read_argument(value, argument, &numbers_);
        const bool is_array = argument.kind == Argument::Kind::array;
        if (is_array && !(argument.view.flags & View::per_device)) return add_array(argument.view);
        numbers_.resize(start);
        if (may_ask && argument.kind == Argument::Kind::other && !PyUnicode_CheckExact(value))
            return add((*stand_in)(nb::handle(value)).ptr(), false);
        numbers_.push_back(object);
        objects_.push_back(nb::borrow(nb::handle(value).type()));
        objects_.push_back(nb::borrow(value));
    }

    // Seven bits to a byte, since hashing the result takes time by the byte.
    nb::object finish() {
        SmallArray<char, 2048> bytes(10 * numbers_.size());
        char* end = bytes.data();
        for (std::uint64_t number : numbers_) {
            for (; number >= 128; number >>= 7) *end++ = char(number | 128);
            *end++ = char(number);
        }
        nb::bytes packed(bytes.data(), end - bytes.data());
        if (objects_.empty()) return packed;
        nb::list all;
        for (const nb::object& each : objects_) all.append(each);
        all.append(packed);
        return nb::tuple(all);
    }

private:
    bool add_plain(PyObject* value) {
        if (value == Py_None || value == Py_False || value == Py_True)
            return numbers_.push_back(value == Py_None ? none : value == Py_True ? yes : no), true;
        std::int64_t bits;
        if (PyFloat_CheckExact(value)) {
            const double number = PyFloat_AS_DOUBLE(value);
            std::memcpy(&bits, &number, sizeof bits);
            return append(real, bits), true;
        }
        if (!PyLong_CheckExact(value)) return false;
        int overflow;
        bits = PyLong_AsLongLongAndOverflow(value, &overflow);
        return !overflow && (append(integer, bits), true);
    }

    void add_array(const View& view) {
        Seen own{view.device, view.address, view.address + view.first, view.address + view.end, nullptr};
        if (view.source != view.object) {  // a Buffer, whose axes are in its layout
            const nb::handle buffer(view.object);
            numbers_.push_back(-1);
            objects_.push_back(nb::borrow(buffer.type()));
            objects_.push_back(nb::getattr(buffer, "_layout", nb::none()));
            if (const Buffer* native = nb::inst_ptr<Buffer>(buffer); view.address == std::uintptr_t(native->offset))
                own.memory = memories_.emplace_back(native->allocation.attr("handle")).ptr();
        }
        const unsigned flags = view.flags & (View::writable | View::only_read | View::unchecked);
        append(view.device, view.dtype, flags, view.address % 16, reinterpret_cast<std::uintptr_t>(view.library));
        for (std::size_t i = 0; i < array_count_; ++i)
            if (const Seen& other = arrays_[i]; share_bytes(other, own))
                append(overlap, i, own.address - other.address);
        arrays_[array_count_++] = own;
    }

    static bool share_bytes(const Seen& a, const Seen& b) {
        if (a.device != b.device || a.first >= b.end || b.first >= a.end) return false;
        return a.memory && b.memory ? nb::handle(a.memory).equal(nb::handle(b.memory)) : a.memory == b.memory;
    }

    template <class... Number>
    void append(Number... numbers) {
        (numbers_.push_back(std::int64_t(numbers)), ...);
    }

    std::vector<std::int64_t> numbers_;
    std::vector<nb::object> objects_, memories_;
    SmallArray<Seen, 32> arrays_;
    std::size_t array_count_ = 0;
};

// Not through nanobind, which would first gather the arguments in a tuple.
PyObject* fingerprint_of(PyObject*, PyObject* const* values, Py_ssize_t count) {
    try {
        Fingerprint fingerprint(count);
        for (Py_ssize_t i = 0; i < count; ++i) fingerprint.add(values[i]);
        return fingerprint.finish().release().ptr();
    } catch (std::exception& error) {
        return set_python_error(error);
    }
}

PyMethodDef methods[] = {{"fingerprint", as_method(fingerprint_of), METH_FASTCALL,
                          "fingerprint(*values)\n--\n\n"
                          "A key for a dict that stands for all that checks can see of these values."},
                         {}};

}  // namespace

void bind_fingerprints(nb::module_& module) {
    module.def("set_stand_in", [](nb::object function) { stand_in = new nb::object(function); });
    if (PyModule_AddFunctions(module.ptr(), methods)) throw nb::python_error();
}

}  // namespace kk
