// Functions of four neighbouring lanes.
// Declares: quad_vote quad_ballot quad_all quad_any quad_active_threads_mask quad_is_first quad_is_helper_thread
// Declares: quad_shuffle quad_broadcast quad_broadcast_first quad_shuffle_xor quad_shuffle_up quad_shuffle_down
// Declares: quad_shuffle_rotate_up quad_shuffle_rotate_down quad_shuffle_and_fill_up quad_shuffle_and_fill_down
// Declares: quad_sum quad_product quad_max quad_min quad_and quad_or quad_xor quad_prefix_inclusive_sum
// Declares: quad_prefix_exclusive_sum quad_prefix_inclusive_product quad_prefix_exclusive_product
#pragma once

#include "lane_functions.h"

namespace __kk_metal::metal {

__KK_METAL_LANE_FUNCTIONS(quad, 4, ushort)

}  // namespace __kk_metal::metal
