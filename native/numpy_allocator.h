// An allocator for NumPy (NEP 49) that fills the memory of uninitialised arrays.
#pragma once

#include <nanobind/nanobind.h>

namespace kk {

void bind_numpy_allocator(nanobind::module_& module);

}  // namespace kk
