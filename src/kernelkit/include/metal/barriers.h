// The threadgroup's barrier.
// Declares: mem_flags threadgroup_barrier
#pragma once

#include "core.h"

namespace __kk_metal::metal {

enum class mem_flags : uint {
    mem_none = 0,
    mem_device = 1,
    mem_threadgroup = 2,
    mem_texture = 4,
    mem_threadgroup_imageblock = 8,
    mem_object_data = 16,
};

constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(uint(a) | uint(b)); }
constexpr mem_flags operator&(mem_flags a, mem_flags b) { return mem_flags(uint(a) & uint(b)); }

// CUDA's barrier orders all memory within the group, whichever was asked for.
template <class = void> __KK_METAL_FUNCTION void threadgroup_barrier(mem_flags) { __syncthreads(); }

}  // namespace __kk_metal::metal
