// What `with stream:` and `with kk.capture():` have made current in this thread or task; see _runtime/scope.py.
#pragma once

#include "queue.h"

namespace kk {

// The base class of kk.Stream.
struct StreamBase {
    int device;
    QueueRef queue;
};

// The base class of what a capture records into.
struct Recorder {
    int device;
    bool is_open = true;  // a task that was started during a capture may outlive it
};

// Until then no launch looks, since nothing can be current.
extern bool scopes_have_been_used;

// Both are null if there is none.
Recorder* find_recorder();
const StreamBase* find_stream(int device);  // the innermost on that device, or with `any_device` on any

inline Recorder* open_recorder() { return scopes_have_been_used ? find_recorder() : nullptr; }
inline const StreamBase* current_stream(int device) { return scopes_have_been_used ? find_stream(device) : nullptr; }

// Whether the caller is the body of a PyTorch operator.
bool in_operator();

// Null for anything but a kk.Stream.
const StreamBase* as_stream(PyObject* object);

void bind_scopes(nb::module_& module);

}  // namespace kk
