// Rounding to whole numbers, and what is left over.
// Declares: ceil floor fmod fract modf rint round trunc
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {
namespace __detail {

// Just below a whole number the difference would round to 1.
template <class T> __KK_METAL_FUNCTION T __fraction(T x) {
    constexpr float below_one = 1 - (__same<T, half> ? 0x1p-11f : __same<T, bfloat> ? 0x1p-8f : 0x1p-24f);
    float rest = float(x) - ::floorf(x);
    return T(rest > below_one ? below_one : rest);
}

template <class = void> __KK_METAL_FUNCTION float __signed_fraction(float x) {
    return ::copysignf(x == ::truncf(x) ? 0.0f : x - ::truncf(x), x);
}

}  // namespace __detail

__KK_METAL_MATH(ceil, 1, ::ceilf(x))
__KK_METAL_MATH(floor, 1, ::floorf(x))
__KK_METAL_MATH(rint, 1, ::rintf(x))
__KK_METAL_MATH(round, 1, ::roundf(x))
__KK_METAL_MATH(trunc, 1, ::truncf(x))
__KK_METAL_MATH(fmod, 2, ::fmodf(x, y))

__KK_METAL_OF_FLOATS(fract, 1, __detail::__fraction(x))
__KK_METAL_ELEMENTWISE(fract, 1, _Real, __detail::__fraction(x...))
__KK_METAL_EVERY_MODE(fract)

template <class A, class Out> __KK_METAL_FUNCTION __detail::_Real<2, A, Out> modf(A value, Out& whole) {
    using T = __detail::_Real<2, A, Out>;
    whole = metal::trunc(T(value));
    return __detail::__apply<T>([](float x) { return __detail::__signed_fraction(x); }, value);
}
__KK_METAL_EVERY_MODE(modf)

}  // namespace __kk_metal::metal
