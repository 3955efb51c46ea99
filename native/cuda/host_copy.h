// Copies between a caller's host array and pinned staging memory, which the driver runs in a stream's order.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace kk::cuda {

// An array's elements are runs of bytes, laid out alike on both sides. Offsets count from its lowest byte.
struct HostCopy {
    std::uintptr_t target, source;  // of the offset 0
    std::int64_t first, end;        // only these offsets are copied
    std::int64_t run;
    std::vector<std::array<std::int64_t, 2>> axes;  // extents and positive strides, the widest first
};

// The driver's callback. It deletes `copy`, and does nothing else after a fault.
void perform_host_copy(void* stream, int status, void* copy);

// For good, since the arrays are about to go. Returns once no copy runs.
void shut_down_host_copies();

}  // namespace kk::cuda
