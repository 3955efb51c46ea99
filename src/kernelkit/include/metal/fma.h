// Multiplying and adding with one rounding.
// Declares: fma
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T> struct _Format;

// An inexact result has its last bit set, which keeps a second rounding from seeing a tie that was not there.
template <class = void> __KK_METAL_FUNCTION float __fma_to_odd(float a, float b, float c) {
#ifdef __KERNELKIT_CPU__
    double product = double(a) * b, sum = product + c, c_part = sum - product;
    float nearest = float(sum);
    double error = (sum - nearest) + ((product - (sum - c_part)) + (c - c_part));
    uint bits = __builtin_bit_cast(uint, nearest);
    return __builtin_bit_cast(float, error < 0 || error > 0 ? (bits - ((error < 0) != (sum < 0))) | 1 : bits);
#else
    bool inexact = ::__fmaf_rd(a, b, c) < ::__fmaf_ru(a, b, c);
    return __builtin_bit_cast(float, __builtin_bit_cast(uint, ::__fmaf_rz(a, b, c)) | inexact);
#endif
}

template <class T> __KK_METAL_FUNCTION T __fused(T a, T b, T c) {
    if constexpr (__kind<T> == _Float) return ::fmaf(a, b, c);
    else if constexpr (_Format<T>::has_fma) return a.__bits = _Format<T>::fma(a.__bits, b.__bits, c.__bits), a;
    else return T(__fma_to_odd(a, b, c));
}

}  // namespace __detail

__KK_METAL_OF_FLOATS(fma, 3, ::fmaf(x, y, z))
__KK_METAL_ELEMENTWISE(fma, 3, _Real, __detail::__fused(x...))
__KK_METAL_EVERY_MODE(fma)

}  // namespace __kk_metal::metal
