// Sines, cosines and tangents.
// Declares: cos cospi sin sincos sinpi tan tanpi
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {
namespace __detail {

// The hardware's error grows with the angle, and rotary embeddings pass angles in the thousands.
template <class = void> __KK_METAL_FUNCTION float __within_one_turn(float angle) {
    float turns = ::rintf(angle * 0x1.45f306p-3f);
    return turns == 0 ? angle : ::fmaf(turns, 0x1.777a5cp-23f, ::fmaf(turns, -0x1.921fb6p+2f, angle));
}

}  // namespace __detail

__KK_METAL_MATH_AND_FAST(sin, 1, ::sinf(x), ::__sinf(__detail::__within_one_turn(x)))
__KK_METAL_MATH_AND_FAST(cos, 1, ::cosf(x), ::__cosf(__detail::__within_one_turn(x)))
__KK_METAL_MATH(tan, 1, ::tanf(x))
__KK_METAL_MATH(sinpi, 1, ::sinpif(x))
__KK_METAL_MATH(cospi, 1, ::cospif(x))
__KK_METAL_MATH(tanpi, 1, ::sinpif(x) / ::cospif(x))

#define __KK_METAL_SINCOS(space)                                                                                     \
    template <class A, class Out> __KK_METAL_FUNCTION __detail::_Real<2, A, Out> sincos(A angle, Out& cosine) {      \
        cosine = space::cos(__detail::_Real<2, A, Out>(angle));                                                      \
        return space::sin(__detail::_Real<2, A, Out>(angle));                                                        \
    }
__KK_METAL_SINCOS(metal)
__KK_METAL_ALSO_IN(precise, sincos)
namespace fast {
__KK_METAL_SINCOS(fast)
}
#undef __KK_METAL_SINCOS

}  // namespace __kk_metal::metal
