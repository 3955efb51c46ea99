// Blends and steps.
// Declares: fdim mix sign smoothstep step
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {
namespace __detail {

template <class = void> __KK_METAL_FUNCTION float __hermite(float t) { return t * t * (3 - 2 * t); }

}  // namespace __detail

__KK_METAL_MATH(fdim, 2, ::fdimf(x, y))
__KK_METAL_MATH(mix, 3, x + (y - x) * z)
__KK_METAL_MATH(sign, 1, x > 0 ? 1.0f : x < 0 ? -1.0f : x == 0 ? x : 0.0f)
__KK_METAL_MATH(step, 2, y < x ? 0.0f : 1.0f)
__KK_METAL_MATH(smoothstep, 3, __detail::__hermite(::__saturatef((z - x) / (y - x))))

}  // namespace __kk_metal::metal
