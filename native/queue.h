// The native half of the back-end contract: what a launch hands to a device's queue.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <cstdint>
#include <vector>

namespace kk {

namespace nb = nanobind;

constexpr int any_device = -1;

struct View;
using Extent = std::array<std::int64_t, 3>;

struct Geometry {
    Extent grid, block;
    Extent threads;  // exactly as asked for; grid times block when a grid was given
    std::int64_t shared_bytes;
    std::array<unsigned, 3> cluster{};  // zeros, unless the launch has to name one
};

// A loaded kernel. Native back ends derive from it; the others keep their own object in `owner`.
struct Function {
    nb::object owner;  // keeps the code loaded
    virtual ~Function() = default;
};

struct Binding {
    const View* view;
    std::uint32_t position;  // of the pointer, in the parameter bytes
    bool written;
};

struct Launch {
    Function& function;
    Geometry geometry;
    char* parameters;
    std::size_t parameter_bytes;
    const std::vector<std::uint32_t>& parameter_offsets;
    const Binding* bindings;
    std::size_t binding_count;
};

// Work on one queue runs in order. All methods are called with the GIL held.
// This base class forwards to the methods of a Python subclass.
class Queue {
public:
    explicit Queue(int device = any_device) : device(device) {}
    virtual ~Queue() = default;
    virtual void launch(const Launch& launch);
    // Later work on this queue starts after what `other` holds now.
    virtual void follow(Queue& other);
    // Lets others follow what its owner has queued too. Only for a queue that the caller is known to keep alive.
    virtual void catch_up() {}
    virtual void synchronize();
    virtual bool is_capturing() { return false; }

    const int device;
    bool times_itself = false;  // for every open Timeline, so that the profiler need not see its launches
};

// A queue together with the Python object that keeps it alive.
struct QueueRef {
    Queue* queue = nullptr;
    nb::object object;

    QueueRef() = default;
    explicit QueueRef(nb::handle handle) : queue(&nb::cast<Queue&>(handle)), object(nb::borrow(handle)) {}
};

// Which queues have work pending on one allocation, so that uses on other queues can be ordered after it.
class Usage {
public:
    void use(const QueueRef& user, bool writes) {
        if (user.queue != writer_.queue || (writes && !readers_.empty())) change(user, writes);
    }
    const QueueRef& writer() const { return writer_; }
    bool is_only_on(const Queue* queue) const;

private:
    void change(const QueueRef& user, bool writes);
    QueueRef writer_;
    std::vector<QueueRef> readers_;
};

void bind_queues(nb::module_& module);

}  // namespace kk
