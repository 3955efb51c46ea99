// Asks PyTorch whether this thread has one of some dispatch keys switched on. Every op does, and PyTorch's own bindings
// for the question take several times as long.
#pragma once

#include <nanobind/nanobind.h>

namespace kk {

void bind_dispatch_keys(nanobind::module_& module);

}  // namespace kk
