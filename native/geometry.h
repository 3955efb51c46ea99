#pragma once

#include "queue.h"

namespace kk {

// What one kernel allows of thread block clusters.
struct Clusters {
    std::int64_t most_blocks = 0;  // 0 on a device that has none
    bool are_required = false;
    Extent declared{};  // zeros, unless the kernel fixes its cluster
};

// The device's limits, lowered by those of the compiled kernel.
struct Limits {
    Extent grid, block;
    std::int64_t threads, shared_bytes;
    Clusters clusters{};
};

// The launch's keywords as the caller gave them; null for those left out.
struct GeometryRequest {
    PyObject *grid = nullptr, *threads = nullptr, *block = nullptr, *shared = nullptr, *cluster = nullptr;
};

// What a Metal kernel is told of its launch, in parameters of its own: see Interface in _lang/metal/catalog.py.
struct Dispatch {
    std::uint32_t position;  // of those, in the parameter bytes
    std::vector<std::uint32_t> threadgroups;
    std::int64_t most_threads;
};

// These throw a Refusal.
Geometry resolve_geometry(const GeometryRequest& request, const Limits& limits);
Geometry resolve_dispatch(GeometryRequest request, const Limits& limits, const Dispatch& dispatch, char* parameters);

}  // namespace kk
