// The part of CUDA's math library that C has too. The overloads are NVRTC's: float and double, nothing else.
#pragma once

#include "conversions.h"
#include "rounding.h"

// These are libm's own. Declaring them with C linkage lets the compiler fold and inline them.
#define __KK_LIBM(name, parameters, ...)                                                                     \
    extern "C" double name parameters(double) noexcept;                                                      \
    extern "C" float name##f parameters(float) noexcept;                                                     \
    inline float name parameters(float) { return name##f(__VA_ARGS__); }
#define __KK_ONE(T) (T x)
#define __KK_TWO(T) (T x, T y)
#define __KK_THREE(T) (T x, T y, T z)
#define __KK_SCALED(T) (T x, int exponent)
#define __KK_LONG_SCALED(T) (T x, long exponent)
#define __KK_WITH_EXPONENT(T) (T x, int* exponent)
#define __KK_WITH_WHOLE(T) (T x, T* whole)

__KK_LIBM(acos, __KK_ONE, x)
__KK_LIBM(acosh, __KK_ONE, x)
__KK_LIBM(asin, __KK_ONE, x)
__KK_LIBM(asinh, __KK_ONE, x)
__KK_LIBM(atan, __KK_ONE, x)
__KK_LIBM(atanh, __KK_ONE, x)
__KK_LIBM(cbrt, __KK_ONE, x)
__KK_LIBM(cos, __KK_ONE, x)
__KK_LIBM(cosh, __KK_ONE, x)
__KK_LIBM(erf, __KK_ONE, x)
__KK_LIBM(erfc, __KK_ONE, x)
__KK_LIBM(exp, __KK_ONE, x)
__KK_LIBM(exp2, __KK_ONE, x)
__KK_LIBM(expm1, __KK_ONE, x)
__KK_LIBM(fabs, __KK_ONE, x)
__KK_LIBM(lgamma, __KK_ONE, x)
__KK_LIBM(log, __KK_ONE, x)
__KK_LIBM(log10, __KK_ONE, x)
__KK_LIBM(log1p, __KK_ONE, x)
__KK_LIBM(log2, __KK_ONE, x)
__KK_LIBM(logb, __KK_ONE, x)
__KK_LIBM(sin, __KK_ONE, x)
__KK_LIBM(sinh, __KK_ONE, x)
__KK_LIBM(sqrt, __KK_ONE, x)
__KK_LIBM(tan, __KK_ONE, x)
__KK_LIBM(tanh, __KK_ONE, x)
__KK_LIBM(tgamma, __KK_ONE, x)
__KK_LIBM(atan2, __KK_TWO, x, y)
__KK_LIBM(copysign, __KK_TWO, x, y)
__KK_LIBM(fdim, __KK_TWO, x, y)
__KK_LIBM(fmod, __KK_TWO, x, y)
__KK_LIBM(hypot, __KK_TWO, x, y)
__KK_LIBM(nextafter, __KK_TWO, x, y)
__KK_LIBM(pow, __KK_TWO, x, y)
__KK_LIBM(remainder, __KK_TWO, x, y)
__KK_LIBM(fma, __KK_THREE, x, y, z)
__KK_LIBM(ldexp, __KK_SCALED, x, exponent)
__KK_LIBM(scalbn, __KK_SCALED, x, exponent)
__KK_LIBM(scalbln, __KK_LONG_SCALED, x, exponent)
__KK_LIBM(frexp, __KK_WITH_EXPONENT, x, exponent)
__KK_LIBM(modf, __KK_WITH_WHOLE, x, whole)

#undef __KK_WITH_WHOLE
#undef __KK_WITH_EXPONENT
#undef __KK_LONG_SCALED
#undef __KK_SCALED
#undef __KK_THREE
#undef __KK_TWO
#undef __KK_ONE
#undef __KK_LIBM

inline double copysign(float x, double y) { return copysign(double(x), y); }
inline double copysign(double x, float y) { return copysign(x, double(y)); }

namespace __kk::fp {

// Repeated squaring, then a reciprocal, as on a GPU: it can be many units in the last place from pow.
template <class T> inline T integer_power(T base, int exponent) {
    T result = 1;
    for (unsigned rest = exponent < 0 ? 0u - exponent : exponent; rest; rest >>= 1, base *= base)
        if (rest & 1) result *= base;
    return exponent < 0 ? 1 / result : result;
}

}  // namespace __kk::fp

inline float pow(float x, int exponent) { return __kk::fp::integer_power(x, exponent); }
inline double pow(double x, int exponent) { return __kk::fp::integer_power(x, exponent); }

#define __KK_TO_WHOLE(name, builtin)                                                                         \
    inline double name(double x) { return __kk::fp::gpu_result(__builtin_##builtin(x), x); }                 \
    inline float name##f(float x) { return __kk::fp::gpu_result(__builtin_##builtin##f(x)); }                \
    inline float name(float x) { return name##f(x); }

__KK_TO_WHOLE(ceil, ceil)
__KK_TO_WHOLE(floor, floor)
__KK_TO_WHOLE(trunc, trunc)
__KK_TO_WHOLE(round, round)
__KK_TO_WHOLE(rint, rint)
__KK_TO_WHOLE(nearbyint, rint)
#undef __KK_TO_WHOLE

// Unlike libm's, these saturate.
#define __KK_TO_LONG(name, Integer, rounder)                                                                 \
    inline Integer name(double x) { return __double2ll_rz(rounder(x)); }                                     \
    inline Integer name##f(float x) { return __float2ll_rz(rounder(x)); }                                    \
    inline Integer name(float x) { return name##f(x); }

__KK_TO_LONG(lrint, long, rint)
__KK_TO_LONG(llrint, long long, rint)
__KK_TO_LONG(lround, long, round)
__KK_TO_LONG(llround, long long, round)
#undef __KK_TO_LONG

// A GPU gives the sign and the low three bits of the quotient; libm may give more.
inline double remquo(double x, double y, int* quotient) {
    *quotient = 0;
    double rest = __builtin_remquo(x, y, quotient);
    *quotient %= 8;
    return rest;
}
inline float remquof(float x, float y, int* quotient) { return remquo(double(x), double(y), quotient); }
inline float remquo(float x, float y, int* quotient) { return remquof(x, y, quotient); }

// What libm returns for zero and NaN depends on the processor.
inline int ilogb(double x) { return x == 0 || x != x ? -__INT_MAX__ - 1 : __builtin_ilogb(x); }
inline int ilogbf(float x) { return ilogb(double(x)); }
inline int ilogb(float x) { return ilogbf(x); }

inline double nan(const char*) { return __builtin_nan(""); }
inline float nanf(const char*) { return __builtin_nanf(""); }

// The builtins may give any non-zero value for true, and a GPU gives 1.
#define __KK_CLASSIFY(name, internal_name)                                                                   \
    inline int name(float x) { return __builtin_##name(x) != 0; }                                            \
    inline int name(double x) { return __builtin_##name(x) != 0; }                                           \
    inline int internal_name##f(float x) { return name(x); }                                                 \
    inline int internal_name(double x) { return name(x); }

__KK_CLASSIFY(isnan, __isnan)
__KK_CLASSIFY(isinf, __isinf)
__KK_CLASSIFY(isfinite, __finite)
__KK_CLASSIFY(signbit, __signbit)
#undef __KK_CLASSIFY
