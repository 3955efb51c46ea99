#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace kk {

// An exiting interpreter ends a daemon thread that asks for the GIL by unwinding its stack, which would run
// our destructors without the GIL. Such a thread is parked here instead, until the process ends.
template <class Take>
auto take_gil(Take take) {
    struct ParkIfUnwound {
        bool returned = false;
        ~ParkIfUnwound() {
            while (!returned) pause();
        }
    } guard;
    const auto result = take();
    guard.returned = true;
    return result;
}

// Only that thread runs signal handlers.
inline bool is_main_thread() {
    const nanobind::object main = nanobind::module_::import_("threading").attr("main_thread")().attr("ident");
    return nanobind::cast<unsigned long>(main) == PyThread_get_thread_ident();
}

// `work` must not throw.
template <class Work>
auto without_gil(Work work) {
    PyThreadState* thread = PyEval_SaveThread();
    const auto result = work();
    return take_gil([&] { return PyEval_RestoreThread(thread), result; });
}

}  // namespace kk
