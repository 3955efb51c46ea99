// kk.fingerprint: all that a function's checks can know of its arguments, short of the arrays' contents.
#pragma once

#include <nanobind/nanobind.h>

namespace kk {

void bind_fingerprints(nanobind::module_& module);

}  // namespace kk
