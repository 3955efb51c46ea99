#pragma once

#include <nanobind/nanobind.h>

namespace kk {

void bind_router(nanobind::module_& module);

}  // namespace kk
