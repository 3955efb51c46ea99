// The functions are built in for float and double. This adds the constants and the other argument types.
#pragma once

// libcu++ redefines some of these macros, to the same values, if it comes second.
#ifndef __KERNELKIT_CPU__
#pragma nv_diag_suppress 47
#endif

#ifndef INFINITY
#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#endif
#ifndef NAN
#define NAN (__builtin_bit_cast(float, 0x7fc00000))
#endif
#define HUGE_VALF (__builtin_bit_cast(float, 0x7f800000))
#define HUGE_VAL (__builtin_bit_cast(double, 0x7ffull << 52))
#define MAXFLOAT 0x1.fffffep127f

#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4

// Sources written for NVRTC or MSVC often define this one themselves.
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

namespace __kk {

// One bit for each kind of argument: 1 for an integer, 2 for float, 4 for double, 8 for anything else.
template <class _Tp> constexpr int __kind = __is_enum(_Tp) ? 1 : 8;
template <> inline constexpr int __kind<float> = 2;
template <> inline constexpr int __kind<double> = 4;
template <> inline constexpr int __kind<bool> = 1;
template <> inline constexpr int __kind<char> = 1;
#define __KK_INTEGERS(type)                                                                                  \
    template <> inline constexpr int __kind<signed type> = 1;                                                \
    template <> inline constexpr int __kind<unsigned type> = 1;
__KK_INTEGERS(char) __KK_INTEGERS(short) __KK_INTEGERS(int) __KK_INTEGERS(long) __KK_INTEGERS(long long)
#undef __KK_INTEGERS

template <bool> struct __only_if {};
template <> struct __only_if<true> { using type = int; };

template <class... _Ts> constexpr int __kinds = (__kind<_Ts> | ...);

// Integers alone, or a double among the arguments: C++ computes these in double.
template <class... _Ts>
using __if_double = typename __only_if<__kinds<_Ts...> == 1 || (__kinds<_Ts...> & 12) == 4>::type;

// Floats with integers: the built-in overloads take these as float, and those of std as double.
template <class... _Ts> using __if_float_and_integer = typename __only_if<__kinds<_Ts...> == 3>::type;

}  // namespace __kk

#define __KK_PROMOTE_1(name)                                                                                 \
    template <class _Tp, __kk::__if_double<_Tp> = 0> inline auto name(_Tp __x) { return name(double(__x)); }
#define __KK_PROMOTE_2(name, condition)                                                                      \
    template <class _Tp, class _Up, __kk::condition<_Tp, _Up> = 0> inline double name(_Tp __x, _Up __y) {    \
        return ::name(double(__x), double(__y));                                                             \
    }
#define __KK_PROMOTE_SEVERAL(condition)                                                                      \
    __KK_PROMOTE_2(atan2, condition) __KK_PROMOTE_2(copysign, condition) __KK_PROMOTE_2(fdim, condition)     \
    __KK_PROMOTE_2(fmax, condition) __KK_PROMOTE_2(fmin, condition) __KK_PROMOTE_2(fmod, condition)          \
    __KK_PROMOTE_2(hypot, condition) __KK_PROMOTE_2(nextafter, condition) __KK_PROMOTE_2(pow, condition)     \
    __KK_PROMOTE_2(remainder, condition)                                                                     \
    template <class _Tp, class _Up, class _Vp, __kk::condition<_Tp, _Up, _Vp> = 0>                           \
    inline double fma(_Tp __x, _Up __y, _Vp __z) { return ::fma(double(__x), double(__y), double(__z)); }

__KK_PROMOTE_1(acos) __KK_PROMOTE_1(acosh) __KK_PROMOTE_1(asin) __KK_PROMOTE_1(asinh) __KK_PROMOTE_1(atan)
__KK_PROMOTE_1(atanh) __KK_PROMOTE_1(cbrt) __KK_PROMOTE_1(ceil) __KK_PROMOTE_1(cos) __KK_PROMOTE_1(cosh)
__KK_PROMOTE_1(erf) __KK_PROMOTE_1(erfc) __KK_PROMOTE_1(exp) __KK_PROMOTE_1(exp2) __KK_PROMOTE_1(expm1)
__KK_PROMOTE_1(fabs) __KK_PROMOTE_1(floor) __KK_PROMOTE_1(ilogb) __KK_PROMOTE_1(lgamma) __KK_PROMOTE_1(llrint)
__KK_PROMOTE_1(llround) __KK_PROMOTE_1(log) __KK_PROMOTE_1(log10) __KK_PROMOTE_1(log1p) __KK_PROMOTE_1(log2)
__KK_PROMOTE_1(logb) __KK_PROMOTE_1(lrint) __KK_PROMOTE_1(lround) __KK_PROMOTE_1(nearbyint)
__KK_PROMOTE_1(rint) __KK_PROMOTE_1(round) __KK_PROMOTE_1(sin) __KK_PROMOTE_1(sinh) __KK_PROMOTE_1(sqrt)
__KK_PROMOTE_1(tan) __KK_PROMOTE_1(tanh) __KK_PROMOTE_1(tgamma) __KK_PROMOTE_1(trunc)
__KK_PROMOTE_1(isfinite) __KK_PROMOTE_1(isinf) __KK_PROMOTE_1(isnan) __KK_PROMOTE_1(signbit)
__KK_PROMOTE_SEVERAL(__if_double)
#undef __KK_PROMOTE_1
