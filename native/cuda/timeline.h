// Timestamps around the launches on CUDA streams. Through Python, taking them would double what they cost.
#pragma once

#include <functional>

#include "cuda/stream_queue.h"

namespace kk::cuda {

// Whether any timeline is open.
bool is_timing();

// Calls `launch`, without the GIL, between two events that every open timeline gets.
Status launch_timed(CudaQueue& queue, nb::handle name, const std::function<Status()>& launch);

void bind_timelines(nb::module_& module);

}  // namespace kk::cuda
