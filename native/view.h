// What a launch needs to know about an argument, and the quick ways of reading it.
#pragma once

#include "dlpack.h"
#include "queue.h"

namespace kk {

// How to deal with one library's arrays. Python's adapters fill it in; see _runtime/interop.
struct Library {
    enum class Reader { python, numpy, torch, capsule };

    Reader reader = Reader::python;
    const dlpack::ExchangeApi* exchange = nullptr;
    nb::object current_queue;     // (device) -> Queue
    nb::object before_launch;     // (array), for a library that is ordered array by array
    nb::object grad_enabled;      // () -> bool
    nb::object mark_written;      // (list of arrays)
    bool unknown_stream = false;  // its own later work cannot be made to wait, so the host waits instead
};

struct View {
    // kk.strided sets `contiguous`, kk.readonly `only_read`, and kk.Pointer `unchecked`.
    // kernelkit's `own_memory` is freed in the order of its `usage`.
    // A kk.constant is `per_device`: its `source` is a dict of its copies, by device.
    enum Flag : unsigned {
        contiguous = 1,
        writable = 2,
        only_read = 4,
        unchecked = 8,
        per_device = 16,
        last_axis_of_3 = 32,
        own_memory = 64
    };

    int device;
    unsigned flags;
    std::uint32_t dtype;
    std::uintptr_t address;  // 0 plus the offset, on a device without addresses
    std::int64_t bytes;      // of all its elements
    const Library* library;  // null for kernelkit's own memory
    PyObject* source;        // the library's array
    Usage* usage;            // of kernelkit's own memory, and of any kk.Array
    PyObject* object;        // the argument itself
    // The bytes that it reaches, counted from `address`; known of one that is `contiguous`, or read with `axes`.
    std::int64_t first, end;
};

// The base class of kk.Array and its relatives: a view that has been read once and for all.
struct Buffer {
    View view;
    nb::object allocation, library, source, usage;
    std::int64_t offset;
    // Of an array whose memory may go to the next one of its kind, if that is made for the same queue.
    nb::object recycler{};
    const Queue* home = nullptr;

    ~Buffer();
};

// What kk.strided gives.
struct Strided {
    nb::object array;
};

// What kk.readonly gives for a torch tensor, of which a Buffer takes many times as long to make.
struct ReadOnly {
    nb::object array;
};

struct TensorMap;

struct Argument {
    enum class Kind {
        other,
        none,
        boolean,
        integer,
        real,
        read_only,
        array,
        tensor_map
    };  // `read_only` is only ever a type's kind

    Kind kind;
    View view;  // for all kinds, `object` is set; for a tensor map, all is its array's
    const TensorMap* map;

    bool has_memory() const { return kind >= Kind::array; }
};

void read_other_argument(PyObject* object, Argument& argument, std::vector<std::int64_t>* axes);

// Anything unusual comes out as `other`, and is left to Python.
// Another library's array appends its number of axes, and then each one's extent and stride, to `axes`.
inline void read_argument(PyObject* object, Argument& argument, std::vector<std::int64_t>* axes = nullptr) {
    argument.view.object = object;
    if (PyLong_CheckExact(object)) argument.kind = Argument::Kind::integer;
    else if (object == Py_None) argument.kind = Argument::Kind::none;
    else if (PyFloat_CheckExact(object)) argument.kind = Argument::Kind::real;
    else if (PyBool_Check(object)) argument.kind = Argument::Kind::boolean;
    else read_other_argument(object, argument, axes);
}

bool needs_gradient(const View& view);

void bind_views(nb::module_& module);

}  // namespace kk
