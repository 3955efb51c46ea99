// Functions of a SIMD group, which is a warp.
// Declares: simd_vote simd_ballot simd_all simd_any simd_active_threads_mask simd_is_first simd_is_helper_thread
// Declares: simd_shuffle simd_broadcast simd_broadcast_first simd_shuffle_xor simd_shuffle_up simd_shuffle_down
// Declares: simd_shuffle_rotate_up simd_shuffle_rotate_down simd_shuffle_and_fill_up simd_shuffle_and_fill_down
// Declares: simd_sum simd_product simd_max simd_min simd_and simd_or simd_xor simd_prefix_inclusive_sum
// Declares: simd_prefix_exclusive_sum simd_prefix_inclusive_product simd_prefix_exclusive_product simdgroup_barrier
#pragma once

#include "barriers.h"
#include "lane_functions.h"

namespace __kk_metal::metal {

__KK_METAL_LANE_FUNCTIONS(simd, 32, ulong)

template <class = void> __KK_METAL_FUNCTION void simdgroup_barrier(_Lanes lanes, mem_flags) {
    if (lanes.takes_constant_mask()) __syncwarp(~0u);
    else __syncwarp(lanes.members);
}

}  // namespace __kk_metal::metal
