#pragma once

#include "queue.h"

namespace kk {

// The device's limits, lowered by those of the compiled kernel.
struct Limits {
    Extent grid, block;
    std::int64_t threads, shared_bytes;
};

// The launch's keywords as the caller gave them; null for those left out.
struct GeometryRequest {
    PyObject *grid = nullptr, *threads = nullptr, *block = nullptr, *shared = nullptr;
};

// Throws a Refusal.
Geometry resolve_geometry(const GeometryRequest& request, const Limits& limits);

}  // namespace kk
