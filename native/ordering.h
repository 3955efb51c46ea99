// Chooses the queue for a launch or a replay, and orders it with the pending and later work on each argument.
#pragma once

#include "view.h"

namespace kk {

// A device, as far as ordering goes.
struct Site {
    nb::object device;
    int key;
    QueueRef default_queue;
    nb::dict queues;  // the device's, by stream handle
};

// A module's variables, which a kernel uses without their being arguments, and whether it may write them.
using Variables = std::vector<std::pair<Usage*, bool>>;

class Ordering {
public:
    // `named` is the caller's choice, or null.
    Ordering(const Site& site, const Binding* bindings, std::size_t count, const Variables& variables,
             const QueueRef* named);

    Queue& queue() { return *queue_.queue; }
    nb::handle queue_object() { return queue_.object; }
    void after_launch();

private:
    void follow_libraries(const Site& site, const Binding* bindings, std::size_t count);
    void join(QueueRef theirs);

    QueueRef queue_;
    std::vector<QueueRef> others_;
    bool is_named_, host_waits_ = false;
};

// Tells the arrays' libraries. Call it before the launch, because a kernel that faults may have written too.
void mark_written(const Binding* bindings, std::size_t count);

void bind_sites(nb::module_& module);

}  // namespace kk
