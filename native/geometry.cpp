#include "geometry.h"

#include <algorithm>
#include <limits>

#include "refusal.h"

namespace kk {
namespace {

constexpr std::int64_t default_block = 256;

std::int64_t read_count(PyObject* object, const char* keyword) {
    if (PyLong_CheckExact(object)) {
        int overflow;
        const long count = PyLong_AsLongAndOverflow(object, &overflow);
        if (count >= 0) return count;
    }
    // Clamped rather than refused when it overflows: the limits will refuse it.
    const Py_ssize_t count = PyBool_Check(object) ? -1 : PyNumber_AsSsize_t(object, nullptr);
    if (count >= 0) return count;
    PyErr_Clear();
    throw Refusal{keyword};
}

Extent read_extent(PyObject* object, const char* keyword) {
    Extent extent{1, 1, 1};
    if (!PyTuple_Check(object) && !PyList_Check(object)) {
        extent[0] = read_count(object, keyword);
        return extent;
    }
    const nb::tuple items{nb::handle(object)};
    if (items.size() < 1 || items.size() > 3) throw Refusal{keyword};
    for (std::size_t axis = 0; axis < items.size(); ++axis) extent[axis] = read_count(items[axis].ptr(), keyword);
    return extent;
}

Extent read_block(PyObject* object, const Limits& limits) {
    if (!object) return {std::min(default_block, limits.threads), 1, 1};
    const Extent block = read_extent(object, "bad block");
    for (int axis = 0; axis < 3; ++axis) {
        if (block[axis] == 0) throw Refusal{"empty block"};
        if (block[axis] > limits.block[axis]) throw Refusal{"block axis", axis, block[axis], limits.block[axis]};
    }
    const std::int64_t threads = block[0] * block[1] * block[2];
    if (threads > limits.threads) throw Refusal{"block size", 0, threads, limits.threads};
    return block;
}

// A division costs as much as checking an array, and block sizes are usually powers of two.
std::int64_t blocks_for(std::int64_t threads, std::int64_t block) {
    if (threads <= 1) return threads;
    return 1 + (block & (block - 1) ? (threads - 1) / block : (threads - 1) >> __builtin_ctzll(block));
}

}  // namespace

Geometry resolve_geometry(const GeometryRequest& request, const Limits& limits) {
    if (!request.grid == !request.threads) throw Refusal{"grid or threads"};
    if (request.grid && !request.block) throw Refusal{"no block"};
    Geometry geometry;
    geometry.block = read_block(request.block, limits);
    if (request.grid) geometry.grid = read_extent(request.grid, "bad grid");
    else geometry.threads = read_extent(request.threads, "bad threads");
    for (int axis = 0; axis < 3; ++axis) {
        std::int64_t &blocks = geometry.grid[axis], &threads = geometry.threads[axis];
        if (request.threads) blocks = blocks_for(threads, geometry.block[axis]);
        if (blocks > limits.grid[axis]) throw Refusal{"grid axis", axis, blocks, limits.grid[axis]};
        if (request.grid) threads = blocks * geometry.block[axis];
    }
    geometry.shared_bytes = request.shared ? read_count(request.shared, "bad shared") : 0;
    if (geometry.shared_bytes > limits.shared_bytes)
        throw Refusal{"shared size", 0, geometry.shared_bytes, limits.shared_bytes};
    return geometry;
}

}  // namespace kk
