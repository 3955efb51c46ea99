#pragma once

#include <nanobind/nanobind.h>

namespace kk::sanitizer {

void bind(nanobind::module_& module);

}  // namespace kk::sanitizer
