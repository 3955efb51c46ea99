// A CPU stream as a queue, and its events.
#pragma once

#include <nanobind/nanobind.h>

namespace kk::cpu {

void bind_stream_queues(nanobind::module_& module);

}  // namespace kk::cpu
