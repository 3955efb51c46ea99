#pragma once

#include <nanobind/nanobind.h>

namespace kk {

// While above 0, Python sees every launch and every kk.empty.
inline int diversions = 0;

void bind_launcher(nanobind::module_& module);

}  // namespace kk
