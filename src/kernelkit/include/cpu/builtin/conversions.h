// Conversions between floats, doubles and integers in each rounding mode, and reinterpreting casts.
#pragma once

#include "float_format.h"

namespace __kk::fp {

inline float integral_rn(float x) { return __builtin_rintf(x); }
inline float integral_rz(float x) { return __builtin_truncf(x); }
inline float integral_ru(float x) { return __builtin_ceilf(x); }
inline float integral_rd(float x) { return __builtin_floorf(x); }
inline double integral_rn(double x) { return __builtin_rint(x); }
inline double integral_rz(double x) { return __builtin_trunc(x); }
inline double integral_ru(double x) { return __builtin_ceil(x); }
inline double integral_rd(double x) { return __builtin_floor(x); }

// Clamps a whole number to Integer's range. A NaN gives 0, or only the top bit if either type has 64 bits.
template <class Integer, class Real> inline Integer saturate_to(Real x) {
    constexpr u64 top_bit = 1ull << (8 * sizeof(Integer) - 1);
    constexpr bool is_signed = Integer(-1) < 0;
    constexpr Integer lowest = is_signed ? Integer(top_bit) : 0, highest = Integer(~lowest);
    constexpr Integer from_nan = sizeof(Integer) == 8 || sizeof(Real) == 8 ? Integer(top_bit) : 0;
    constexpr Real past_highest = Real(top_bit) * (is_signed ? 1 : 2);
    return x != x ? from_nan : x >= past_highest ? highest : x <= Real(lowest) ? lowest : Integer(x);
}

}  // namespace __kk::fp

#define __KK_TO_INTEGER(name, Real, Integer)                                                                 \
    inline Integer name##_rn(Real x) { return __kk::fp::saturate_to<Integer>(__kk::fp::integral_rn(x)); }    \
    inline Integer name##_rz(Real x) { return __kk::fp::saturate_to<Integer>(x); }                           \
    inline Integer name##_ru(Real x) { return __kk::fp::saturate_to<Integer>(__kk::fp::integral_ru(x)); }    \
    inline Integer name##_rd(Real x) { return __kk::fp::saturate_to<Integer>(__kk::fp::integral_rd(x)); }

__KK_TO_INTEGER(__float2int, float, int)
__KK_TO_INTEGER(__float2uint, float, unsigned)
__KK_TO_INTEGER(__float2ll, float, long long)
__KK_TO_INTEGER(__float2ull, float, unsigned long long)
__KK_TO_INTEGER(__double2int, double, int)
__KK_TO_INTEGER(__double2uint, double, unsigned)
__KK_TO_INTEGER(__double2ll, double, long long)
__KK_TO_INTEGER(__double2ull, double, unsigned long long)
#undef __KK_TO_INTEGER

#define __KK_DIRECTED(name, mode, From, Real, encode, ...)                                                   \
    inline Real name##_##mode(From x) {                                                                      \
        return __kk::fp::Real##_from_bits(                                                                   \
            __kk::fp::Format<__VA_ARGS__>::encode(x, __kk::fp::Rounding::mode));                             \
    }
#define __KK_TO_REAL(name, From, Real, ...)                                                                  \
    inline Real name##_rn(From x) { return Real(x); }                                                        \
    __KK_DIRECTED(name, rz, From, Real, __VA_ARGS__)                                                         \
    __KK_DIRECTED(name, ru, From, Real, __VA_ARGS__)                                                         \
    __KK_DIRECTED(name, rd, From, Real, __VA_ARGS__)

__KK_TO_REAL(__int2float, int, float, from_integer, 8, 23)
__KK_TO_REAL(__uint2float, unsigned, float, from_integer, 8, 23)
__KK_TO_REAL(__ll2float, long long, float, from_integer, 8, 23)
__KK_TO_REAL(__ull2float, unsigned long long, float, from_integer, 8, 23)
__KK_TO_REAL(__double2float, double, float, from_double, 8, 23)
__KK_TO_REAL(__ll2double, long long, double, from_integer, 11, 52)
__KK_TO_REAL(__ull2double, unsigned long long, double, from_integer, 11, 52)
#undef __KK_TO_REAL
#undef __KK_DIRECTED

inline double __int2double_rn(int x) { return x; }
inline double __uint2double_rn(unsigned x) { return x; }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __double2hiint(double x) { return int(__kk::fp::to_bits(x) >> 32); }
inline int __double2loint(double x) { return int(__kk::fp::to_bits(x)); }
inline double __hiloint2double(int high, int low) {
    return __kk::fp::double_from_bits(__kk::fp::u64(high) << 32 | unsigned(low));
}
