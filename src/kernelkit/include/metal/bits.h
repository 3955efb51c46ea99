// Counting and moving the bits of integers, each at its own type's width.
// Declares: clz ctz extract_bits insert_bits popcount reverse_bits rotate
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T> constexpr int __bit_count = 8 * sizeof(T);
template <class T> using _Word = _If<sizeof(T) == 8, ulong, uint>;

template <class T> __KK_METAL_FUNCTION constexpr _Word<T> __low_bits(uint count) {
    return count >= __bit_count<_Word<T>> ? ~_Word<T>(0) : (_Word<T>(1) << count) - 1;
}
template <class T> __KK_METAL_FUNCTION constexpr _Word<T> __zero_extended(T x) {
    return _Word<T>(x) & __low_bits<T>(__bit_count<T>);
}

template <class T> __KK_METAL_FUNCTION int __leading_zeros(T x) {
    if constexpr (sizeof(T) == 8) return ::__clzll(x);
    else return ::__clz(__zero_extended(x)) - (32 - __bit_count<T>);
}
template <class T> __KK_METAL_FUNCTION int __ones(T x) {
    if constexpr (sizeof(T) == 8) return ::__popcll(x);
    else return ::__popc(__zero_extended(x));
}
template <class T> __KK_METAL_FUNCTION T __reversed(T x) {
    if constexpr (sizeof(T) == 8) return T(::__brevll(x));
    else return T(::__brev(x) >> (32 - __bit_count<T>));
}
template <class T> __KK_METAL_FUNCTION constexpr T __rotated(T x, T count) {
    constexpr uint last = __bit_count<T> - 1;
    return T(__zero_extended(x) << (uint(count) & last) | __zero_extended(x) >> (-uint(count) & last));
}

// The field is moved to the top and back, which extends the sign of a signed type.
template <class T> __KK_METAL_FUNCTION constexpr T __field(T x, uint offset, uint count) {
    if (count == 0) return 0;
    return T(T(_Word<T>(x) << (__bit_count<T> - offset - count)) >> (__bit_count<T> - count));
}
template <class T> __KK_METAL_FUNCTION constexpr T __with_field(T base, T field, uint offset, uint count) {
    if (count == 0) return base;
    _Word<T> mask = __low_bits<T>(count) << offset;
    return T((base & ~mask) | (_Word<T>(field) << offset & mask));
}

}  // namespace __detail

__KK_METAL_ELEMENTWISE(clz, 1, _Whole, __detail::__leading_zeros(x...))
__KK_METAL_ELEMENTWISE(ctz, 1, _Whole, __detail::__leading_zeros(__detail::__reversed(x...)))
__KK_METAL_ELEMENTWISE(popcount, 1, _Whole, __detail::__ones(x...))
__KK_METAL_ELEMENTWISE(reverse_bits, 1, _Whole, __detail::__reversed(x...))

// The width is that of the first argument, whatever the type of the count.
template <class A, class Count, class T = __detail::_Whole<1, A>, class = __detail::_Whole<1, Count>>
__KK_METAL_FUNCTION constexpr T rotate(A value, Count count) {
    return __detail::__apply<T>([](auto x, auto by) { return __detail::__rotated(x, by); }, value, count);
}

template <class A> __KK_METAL_FUNCTION constexpr __detail::_Whole<1, A> extract_bits(A value, uint offset, uint count) {
    auto extract = [=](auto x) { return __detail::__field(x, offset, count); };
    return __detail::__apply<__detail::_Whole<1, A>>(extract, value);
}

template <class A, class B>
__KK_METAL_FUNCTION constexpr __detail::_Whole<2, A, B> insert_bits(A base, B field, uint offset, uint count) {
    auto insert = [=](auto x, auto y) { return __detail::__with_field(x, y, offset, count); };
    return __detail::__apply<__detail::_Whole<2, A, B>>(insert, base, field);
}

}  // namespace __kk_metal::metal
