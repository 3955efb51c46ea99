// The compiler's own names for the math functions, which some projects call to add overloads.
// Declares: __metal_acos __metal_acosh __metal_asin __metal_asinh __metal_atan __metal_atan2 __metal_atanh
// Declares: __metal_ceil __metal_cos __metal_cosh __metal_cospi __metal_divide __metal_exp __metal_exp10 __metal_exp2
// Declares: __metal_fabs __metal_floor __metal_fma __metal_fmax __metal_fmax3 __metal_fmedian3 __metal_fmin
// Declares: __metal_fmin3 __metal_fmod __metal_fract __metal_frexp __metal_ldexp __metal_log __metal_log10
// Declares: __metal_log2 __metal_nextafter __metal_pow __metal_powr __metal_rint __metal_round __metal_rsqrt
// Declares: __metal_sin __metal_sinh __metal_sinpi __metal_sqrt __metal_tan __metal_tanh __metal_tanpi __metal_trunc
#pragma once

#include "extrema_of_three.h"
#include "float_parts.h"
#include "fma.h"
#include "inverse_trigonometry.h"
#include "math.h"
#include "rounding.h"
#include "trigonometry.h"

namespace __kk_metal {

// The last argument is __METAL_FAST_MATH__ or one of its like.
#define __KK_METAL_BUILTIN(name, arguments, ...)                                                                     \
    template <class T> __KK_METAL_FUNCTION T __metal_##name(__VA_ARGS__, bool is_fast) {                             \
        return is_fast ? metal::fast::name arguments : metal::precise::name arguments;                               \
    }
#define __KK_METAL_UNARY(name) __KK_METAL_BUILTIN(name, (x), T x)
#define __KK_METAL_BINARY(name) __KK_METAL_BUILTIN(name, (x, y), T x, T y)
#define __KK_METAL_TERNARY(name) __KK_METAL_BUILTIN(name, (x, y, z), T x, T y, T z)

__KK_METAL_UNARY(acos) __KK_METAL_UNARY(acosh) __KK_METAL_UNARY(asin) __KK_METAL_UNARY(asinh) __KK_METAL_UNARY(atan)
__KK_METAL_UNARY(atanh) __KK_METAL_UNARY(ceil) __KK_METAL_UNARY(cos) __KK_METAL_UNARY(cosh) __KK_METAL_UNARY(cospi)
__KK_METAL_UNARY(exp) __KK_METAL_UNARY(exp10) __KK_METAL_UNARY(exp2) __KK_METAL_UNARY(fabs) __KK_METAL_UNARY(floor)
__KK_METAL_UNARY(fract) __KK_METAL_UNARY(log) __KK_METAL_UNARY(log10) __KK_METAL_UNARY(log2) __KK_METAL_UNARY(rint)
__KK_METAL_UNARY(round) __KK_METAL_UNARY(rsqrt) __KK_METAL_UNARY(sin) __KK_METAL_UNARY(sinh) __KK_METAL_UNARY(sinpi)
__KK_METAL_UNARY(sqrt) __KK_METAL_UNARY(tan) __KK_METAL_UNARY(tanh) __KK_METAL_UNARY(tanpi) __KK_METAL_UNARY(trunc)
__KK_METAL_BINARY(atan2) __KK_METAL_BINARY(divide) __KK_METAL_BINARY(fmax) __KK_METAL_BINARY(fmin)
__KK_METAL_BINARY(fmod) __KK_METAL_BINARY(pow) __KK_METAL_BINARY(powr)
__KK_METAL_TERNARY(fmax3) __KK_METAL_TERNARY(fmedian3) __KK_METAL_TERNARY(fmin3)
__KK_METAL_BUILTIN(ldexp, (x, exponent), T x, metal::__detail::_With<T, int> exponent)

#undef __KK_METAL_TERNARY
#undef __KK_METAL_BINARY
#undef __KK_METAL_UNARY
#undef __KK_METAL_BUILTIN

template <class T> __KK_METAL_FUNCTION T __metal_fma(T x, T y, T z) { return metal::fma(x, y, z); }
template <class T> __KK_METAL_FUNCTION T __metal_nextafter(T x, T y) { return metal::nextafter(x, y); }
template <class T, class Out> __KK_METAL_FUNCTION T __metal_frexp(T x, Out* exponent) {
    return metal::frexp(x, *exponent);
}

}  // namespace __kk_metal
