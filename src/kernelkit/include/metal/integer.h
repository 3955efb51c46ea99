// Integer arithmetic that saturates, or keeps what would overflow.
// Declares: absdiff addsat hadd mad24 madhi madsat mul24 mulhi rhadd subsat
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T> constexpr bool __has_sign = T(-1) < 0;
template <class T>
using _Unsigned = _If<sizeof(T) == 1, uchar, _If<sizeof(T) == 2, ushort, _If<sizeof(T) == 4, uint, ulong>>>;
template <class T> constexpr T __highest = T(_Unsigned<T>(-1) >> __has_sign<T>);
template <class T> constexpr T __lowest = T(~__highest<T>);

template <class T> __KK_METAL_FUNCTION constexpr T __saturated_sum(T a, T b) {
    if (b > 0) return a > __highest<T> - b ? __highest<T> : T(a + b);
    return a < __lowest<T> - b ? __lowest<T> : T(a + b);
}
template <class T> __KK_METAL_FUNCTION constexpr T __saturated_difference(T a, T b) {
    if (b > 0) return a < __lowest<T> + b ? __lowest<T> : T(a - b);
    return a > __highest<T> + b ? __highest<T> : T(a - b);
}
template <class T> __KK_METAL_FUNCTION constexpr ulong __distance(T a, T b) {
    return a > b ? ulong(a) - ulong(b) : ulong(b) - ulong(a);
}
template <class T> __KK_METAL_FUNCTION constexpr T __mean_down(T a, T b) { return T((a & b) + ((a ^ b) >> 1)); }
template <class T> __KK_METAL_FUNCTION constexpr T __mean_up(T a, T b) { return T((a | b) - ((a ^ b) >> 1)); }

template <class T> __KK_METAL_FUNCTION T __high_product(T a, T b, T addend = 0) {
    if constexpr (sizeof(T) < 8) return T((_If<__has_sign<T>, long, ulong>(a) * b >> 8 * sizeof(T)) + addend);
    else if constexpr (__has_sign<T>) return T(ulong(::__mul64hi(a, b)) + addend);
    else return ::__umul64hi(a, b) + addend;
}

template <class T> __KK_METAL_FUNCTION T __saturated_product(T a, T b, T addend) {
    if constexpr (sizeof(T) < 8) {
        auto exact = _If<__has_sign<T>, long, ulong>(a) * b + addend;
        return exact > __highest<T> ? __highest<T> : exact < __lowest<T> ? __lowest<T> : T(exact);
    } else {
        ulong low = ulong(a) * ulong(b) + ulong(addend);
        T high = __high_product(a, b, T((low < ulong(addend)) - (addend < 0)));
        return high == -T(T(low) < 0) ? T(low) : high < 0 ? __lowest<T> : __highest<T>;
    }
}

// Metal leaves operands of more than 24 bits open, and a full multiplication is the quickest.
template <class T> __KK_METAL_FUNCTION constexpr T __low_product(T a, T b, T addend = 0) {
    return T(ulong(a) * ulong(b) + ulong(addend));
}

}  // namespace __detail

__KK_METAL_ELEMENTWISE(addsat, 2, _Whole, __detail::__saturated_sum(x...))
__KK_METAL_ELEMENTWISE(subsat, 2, _Whole, __detail::__saturated_difference(x...))
__KK_METAL_ELEMENTWISE(hadd, 2, _Whole, __detail::__mean_down(x...))
__KK_METAL_ELEMENTWISE(rhadd, 2, _Whole, __detail::__mean_up(x...))
__KK_METAL_ELEMENTWISE(mulhi, 2, _Whole, __detail::__high_product(x...))
__KK_METAL_ELEMENTWISE(madhi, 3, _Whole, __detail::__high_product(x...))
__KK_METAL_ELEMENTWISE(madsat, 3, _Whole, __detail::__saturated_product(x...))
__KK_METAL_ELEMENTWISE(mul24, 2, _Whole, __detail::__low_product(x...))
__KK_METAL_ELEMENTWISE(mad24, 3, _Whole, __detail::__low_product(x...))

template <class... A, class T = __detail::_Whole<2, A...>,
          class Result = __detail::_With<T, __detail::_Unsigned<__detail::_Element<T>>>>
__KK_METAL_FUNCTION constexpr Result absdiff(A... arguments) {
    return __detail::__apply<T, Result>([](auto a, auto b) { return __detail::__distance(a, b); }, arguments...);
}

}  // namespace __kk_metal::metal
