#pragma once

#include <nanobind/nanobind.h>

namespace kk {

void bind_launcher(nanobind::module_& module);

}  // namespace kk
