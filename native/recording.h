// Launches that are checked and packed now, and run later or by somebody else: a graph, or the profiler.
#pragma once

#include "plan.h"

namespace kk {

// A Python object that owns all that the launch needs.
nb::object store(const Plan& plan, const Launch& launch);

void bind_recordings(nb::module_& module);

}  // namespace kk
