// Minima, maxima and magnitudes, of integers and floats. A number wins over a NaN.
// Declares: abs clamp fabs fmax fmin max min saturate
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T> __KK_METAL_FUNCTION constexpr T __least(T a, T b) {
    if constexpr (__kind<T> == _Integer) return b < a ? b : a;
    else return T(::fminf(a, b));
}
template <class T> __KK_METAL_FUNCTION constexpr T __greatest(T a, T b) {
    if constexpr (__kind<T> == _Integer) return a < b ? b : a;
    else return T(::fmaxf(a, b));
}
template <class T> __KK_METAL_FUNCTION constexpr T __clamp(T x, T low, T high) {
    return __least(__greatest(x, low), high);
}
// The most negative integer is its own magnitude.
template <class T> __KK_METAL_FUNCTION constexpr T __magnitude(T x) {
    if constexpr (__kind<T> == _Integer) return x < 0 ? T(0 - _If<sizeof(T) == 8, ulong, uint>(x)) : x;
    else if constexpr (__kind<T> == _Narrow) return x.__bits &= 0x7fff, x;
    else return ::fabsf(x);
}

}  // namespace __detail

#define __KK_METAL_EXTREMUM(name, count, Operand, function, ...)                                                     \
    __KK_METAL_OF_FLOATS(name, count, __detail::function(__VA_ARGS__))                                               \
    __KK_METAL_ELEMENTWISE(name, count, Operand, __detail::function(x...))                                           \
    __KK_METAL_EVERY_MODE(name)
__KK_METAL_EXTREMUM(abs, 1, _Any, __magnitude, x)
__KK_METAL_EXTREMUM(fabs, 1, _Real, __magnitude, x)
__KK_METAL_EXTREMUM(min, 2, _Any, __least, x, y)
__KK_METAL_EXTREMUM(fmin, 2, _Real, __least, x, y)
__KK_METAL_EXTREMUM(max, 2, _Any, __greatest, x, y)
__KK_METAL_EXTREMUM(fmax, 2, _Real, __greatest, x, y)
__KK_METAL_EXTREMUM(clamp, 3, _Any, __clamp, x, y, z)

__KK_METAL_MATH(saturate, 1, ::__saturatef(x))

}  // namespace __kk_metal::metal
