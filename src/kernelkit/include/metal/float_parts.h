// Signs, exponents and neighbours of floating-point numbers.
// Declares: copysign frexp ilogb ldexp nextafter
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T> __KK_METAL_FUNCTION T __with_sign(T x, T sign) {
    if constexpr (__kind<T> == _Float) return ::copysignf(x, sign);
    else return x.__bits = (x.__bits & 0x7fff) | (sign.__bits & 0x8000), x;
}

template <class T> __KK_METAL_FUNCTION T __next(T from, T toward) {
    if constexpr (__kind<T> == _Float) {
        return ::nextafterf(from, toward);
    } else {
        if (from != from || toward != toward) return from + toward;
        if (from == toward) return toward;
        if (from == 0) from.__bits = (toward.__bits & 0x8000) | 1;
        else from.__bits += (from < toward) == (from > 0) ? 1 : -1;
        return from;
    }
}

// C leaves the exponent of an infinity or a NaN open.
template <class = void> __KK_METAL_FUNCTION int __exponent(float x) {
    return x == 0 || !::isfinite(x) ? 0 : ::ilogbf(x) + 1;
}

}  // namespace __detail

__KK_METAL_OF_FLOATS(copysign, 2, ::copysignf(x, y))
__KK_METAL_ELEMENTWISE(copysign, 2, _Real, __detail::__with_sign(x...))
__KK_METAL_OF_FLOATS(nextafter, 2, ::nextafterf(x, y))
__KK_METAL_ELEMENTWISE(nextafter, 2, _Real, __detail::__next(x...))

template <class... A> __KK_METAL_FUNCTION __detail::_With<__detail::_Real<1, A...>, int> ilogb(A... value) {
    using T = __detail::_Real<1, A...>;
    return __detail::__apply<T, __detail::_With<T, int>>([](float x) { return ::ilogbf(x); }, value...);
}

template <class A, class Exponent> __KK_METAL_FUNCTION __detail::_Real<1, A> ldexp(A value, Exponent exponent) {
    using T = __detail::_Real<1, A>;
    auto scale = [](float x, int by) { return ::ldexpf(x, by); };
    if constexpr (!__detail::__is_vector<T>) return T(scale(value, exponent));
    else return __detail::__map<T>(scale, value, __detail::_With<T, int>(exponent));
}

template <class A, class Out> __KK_METAL_FUNCTION __detail::_Real<1, A> frexp(A value, Out& exponent) {
    using T = __detail::_Real<1, A>;
    exponent = __detail::__apply<T, __detail::_With<T, int>>([](float x) { return __detail::__exponent(x); }, value);
    return __detail::__apply<T>([](float x) { int ignored; return ::frexpf(x, &ignored); }, value);
}

__KK_METAL_EVERY_MODE(copysign)
__KK_METAL_EVERY_MODE(frexp)
__KK_METAL_EVERY_MODE(ilogb)
__KK_METAL_EVERY_MODE(ldexp)
__KK_METAL_EVERY_MODE(nextafter)

}  // namespace __kk_metal::metal
