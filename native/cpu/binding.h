#pragma once

#include <nanobind/nanobind.h>

namespace kk::cpu {

void bind(nanobind::module_& module);

}  // namespace kk::cpu
