// kk.tensor_map: an array's description for the bulk tensor copy engine. _runtime/tensor_maps.py words its refusals.
#pragma once

#include "view.h"

namespace kk {

// An array cut into boxes, with the axes in the engine's order: the fastest first.
struct Tiling {
    static constexpr int most_axes = 5;

    int element_type;  // a CUtensorMapDataType
    unsigned rank;
    std::uintptr_t address;
    std::uint64_t extents[most_axes], strides[most_axes];  // the strides in bytes
    std::uint32_t box[most_axes];
    int swizzle;  // a CUtensorMapSwizzle
};

using Descriptor = std::array<char, 128>;

// A device that has tensor maps derives from this.
struct TileEncoder {
    explicit TileEncoder(std::int64_t most_box_bytes) : most_box_bytes(most_box_bytes) {}
    virtual ~TileEncoder() = default;
    virtual Descriptor encode(const Tiling& tiling) = 0;

    const std::int64_t most_box_bytes;
};

struct TensorMap {
    // Whether the array is still where the descriptor says. PyTorch can give a tensor other memory.
    bool describes(const View& view) const { return view.address == address && view.bytes == bytes; }

    nb::object array;
    std::uintptr_t address;
    std::int64_t bytes;
    Descriptor descriptor;
};

// Nothing says whether a kernel loads or stores through a map.
inline bool counts_as_written(const View& view) {
    return (view.flags & (View::writable | View::only_read)) == View::writable;
}

void bind_tensor_maps(nb::module_& module);

}  // namespace kk
