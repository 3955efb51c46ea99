// The ranges of the scalar types.
// Declares: numeric_limits
#pragma once

#include "numbers.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T, _Kind = __kind<T>> struct _Limits {
    static constexpr bool is_specialized = false, is_signed = false, is_integer = false, is_exact = false;
    static constexpr bool has_infinity = false, has_quiet_NaN = false, has_signaling_NaN = false;
    static constexpr bool is_iec559 = false, is_bounded = false, is_modulo = false;
    static constexpr int digits = 0, digits10 = 0, max_digits10 = 0, radix = 0;
    static constexpr int min_exponent = 0, min_exponent10 = 0, max_exponent = 0, max_exponent10 = 0;

    static constexpr T min() { return T(); }
    static constexpr T max() { return T(); }
    static constexpr T lowest() { return T(); }
    static constexpr T epsilon() { return T(); }
    static constexpr T round_error() { return T(); }
    static constexpr T infinity() { return T(); }
    static constexpr T quiet_NaN() { return T(); }
    static constexpr T signaling_NaN() { return T(); }
    static constexpr T denorm_min() { return T(); }
};

template <class T> struct _Limits<T, _Integer> : _Limits<T, _Other> {
    static constexpr bool is_specialized = true, is_signed = T(-1) < 0, is_integer = true, is_exact = true;
    static constexpr bool is_bounded = true, is_modulo = !is_signed && !__same<T, bool>;
    static constexpr int digits = __same<T, bool> ? 1 : 8 * int(sizeof(T)) - is_signed;
    static constexpr int digits10 = digits * 3 / 10, radix = 2;

    static constexpr T max() { return T(~0ul >> (64 - digits)); }
    static constexpr T min() { return T(is_signed ? -1 - max() : 0); }
    static constexpr T lowest() { return min(); }
};

template <class T, class Bits, int fraction_bits, int bias> struct _FloatLimits {
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
    static constexpr bool has_infinity = true, has_quiet_NaN = true, has_signaling_NaN = false;
    static constexpr bool is_iec559 = false, is_bounded = true, is_modulo = false;
    static constexpr int digits = fraction_bits + 1, radix = 2;
    // 0.301 is the decimal logarithm of 2.
    static constexpr int digits10 = fraction_bits * 301 / 1000, max_digits10 = 2 + digits * 301 / 1000;
    static constexpr int min_exponent = 2 - bias, min_exponent10 = (1 - bias) * 301 / 1000;
    static constexpr int max_exponent = bias + 1, max_exponent10 = max_exponent * 301 / 1000;

    static constexpr T __encode(int exponent, int fraction) {
        return __builtin_bit_cast(T, Bits(((exponent + bias) << fraction_bits) + fraction));
    }
    static constexpr T min() { return __encode(1 - bias, 0); }
    static constexpr T max() { return __encode(max_exponent, -1); }
    static constexpr T lowest() { return -max(); }
    static constexpr T epsilon() { return __encode(-fraction_bits, 0); }
    static constexpr T round_error() { return __encode(-1, 0); }
    static constexpr T infinity() { return __encode(max_exponent, 0); }
    static constexpr T quiet_NaN() { return __encode(max_exponent, 1 << (fraction_bits - 1)); }
    static constexpr T signaling_NaN() { return quiet_NaN(); }
    static constexpr T denorm_min() { return __encode(-bias, 1); }
};

template <class T> struct _Limits<T, _Float> : _FloatLimits<T, uint, 23, 127> {};
template <class T>
struct _Limits<T, _Narrow> : _FloatLimits<T, ushort, __same<T, half> ? 10 : 7, __same<T, half> ? 15 : 127> {};

}  // namespace __detail

// No type has a specialisation of its own here, so a project may write one for any.
template <class T> struct numeric_limits : __detail::_Limits<__detail::_Value<T>> {};
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};

}  // namespace __kk_metal::metal
