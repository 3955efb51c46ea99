#include "geometry.h"

#include <algorithm>
#include <limits>
#include <utility>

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

[[gnu::noinline]] void resolve_cluster(PyObject* given, const Clusters& clusters, Geometry& geometry) {
    if (!clusters.most_blocks) throw Refusal{"no clusters"};
    const bool is_declared = clusters.declared[0];
    if (!given && !is_declared) throw Refusal{"needs cluster"};
    const Extent cluster = given ? read_extent(given, "bad cluster") : clusters.declared;
    std::int64_t blocks = 1;
    for (int axis = 0; axis < 3; ++axis) {
        if (!cluster[axis]) throw Refusal{"bad cluster"};
        if (is_declared && cluster[axis] != clusters.declared[axis])
            throw Refusal{"other cluster", axis, cluster[axis], clusters.declared[axis]};
        if (__builtin_mul_overflow(blocks, cluster[axis], &blocks)) blocks = std::numeric_limits<std::int64_t>::max();
    }
    if (blocks > clusters.most_blocks) throw Refusal{"cluster size", 0, blocks, clusters.most_blocks};
    for (int axis = 0; axis < 3; ++axis) {
        if (geometry.grid[axis] % cluster[axis])
            throw Refusal{"cluster axis", axis, geometry.grid[axis], cluster[axis]};
        if (!is_declared) geometry.cluster[axis] = cluster[axis];
    }
}

// The bytes that `shared=` gives to `[[threadgroup(index)]]`. A plain number serves a kernel that has only one.
std::int64_t threadgroup_bytes(PyObject* shared, std::uint32_t index, std::size_t count) {
    if (shared && (PyTuple_Check(shared) || PyList_Check(shared))) {
        if (index >= PySequence_Fast_GET_SIZE(shared)) throw Refusal{"few sizes", 0, index};
        return read_count(nb::borrow(PySequence_Fast_GET_ITEM(shared, index)).ptr(), "bad sizes");
    }
    if (count > 1) throw Refusal{"one size", 0, std::int64_t(count)};
    return shared ? read_count(shared, "bad sizes") : 0;
}

}  // namespace

Geometry resolve_dispatch(GeometryRequest request, const Limits& limits, const Dispatch& dispatch, char* parameters) {
    PyObject* shared = std::exchange(request.shared, nullptr);
    Geometry geometry = resolve_geometry(request, limits);
    auto* hidden = reinterpret_cast<std::uint32_t*>(parameters + dispatch.position);
    hidden[3] = 0;
    for (int axis = 0; axis < 3; ++axis) {
        const std::int64_t threads = geometry.threads[axis];
        if (threads > dispatch.most_threads) throw Refusal{"threads axis", axis, threads, dispatch.most_threads};
        hidden[axis] = threads;
        hidden[3] |= (threads != geometry.grid[axis] * geometry.block[axis]) << axis;
    }
    std::uint32_t* end = hidden + 4;
    for (const std::uint32_t index : dispatch.threadgroups) {
        const std::int64_t bytes = threadgroup_bytes(shared, index, dispatch.threadgroups.size());
        if (bytes > limits.shared_bytes) throw Refusal{"shared size", 0, bytes, limits.shared_bytes};
        *end++ = geometry.shared_bytes += (bytes + 15) & -16;
    }
    if (geometry.shared_bytes > limits.shared_bytes)
        throw Refusal{"shared size", 0, geometry.shared_bytes, limits.shared_bytes};
    if (shared && dispatch.threadgroups.empty() && !PyTuple_Check(shared) && !PyList_Check(shared))
        if (const std::int64_t bytes = read_count(shared, "bad sizes"); bytes > limits.shared_bytes)
            throw Refusal{"shared size", 0, bytes, limits.shared_bytes};
    return geometry;
}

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
    if (request.cluster || limits.clusters.are_required) resolve_cluster(request.cluster, limits.clusters, geometry);
    return geometry;
}

}  // namespace kk
