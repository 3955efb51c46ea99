// The 8-bit formats e4m3 and e5m2 on the CPU, as scalars and in twos and fours.
#pragma once

#include "cuda_bf16.h"

#define __CUDA_FP8_TYPES_EXIST__

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned int __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

// e4m3 has no infinity: its top exponent holds numbers, but for one NaN of each sign.
inline __nv_fp8_storage_t __nv_cvt_double_to_fp8(double __d, __nv_saturation_t __saturation,
                                                 __nv_fp8_interpretation_t __kind) {
    unsigned __sign = signbit(__d) << 7, __largest = __kind == __NV_E4M3 ? 0x7e : 0x7b;
    auto __bits = __kk::fp::to_bits(__d) & ~(1ull << 63);
    if (isnan(__d)) return __sign | (__kind == __NV_E4M3 ? 0x7f : 0x7e | (__bits >> 50 & 1));
    // Zeros and subnormals get a leading one too, which leaves them far too small to matter.
    auto __significand = (__bits & ((1ull << 52) - 1)) | 1ull << 52;
    int __exponent = int(__bits >> 52) - 1075;
    auto __magnitude = __kind == __NV_E4M3
                           ? __kk::fp::Format<4, 3>::round_magnitude(__significand, __exponent, true, false)
                           : __kk::fp::Format<5, 2>::round_magnitude(__significand, __exponent, true, false);
    return __sign | (__magnitude <= __largest ? __magnitude : __largest + (__saturation == __NV_NOSAT));
}

inline __nv_fp8_storage_t __nv_cvt_float_to_fp8(float __f, __nv_saturation_t __saturation,
                                                __nv_fp8_interpretation_t __kind) {
    return isnan(__f) ? 0x7f : __nv_cvt_double_to_fp8(__f, __saturation, __kind);
}

inline __nv_fp8_storage_t __nv_cvt_halfraw_to_fp8(__half_raw __h, __nv_saturation_t __saturation,
                                                  __nv_fp8_interpretation_t __kind) {
    return __nv_cvt_float_to_fp8(__half2float(__h), __saturation, __kind);
}

inline __nv_fp8_storage_t __nv_cvt_bfloat16raw_to_fp8(__nv_bfloat16_raw __h, __nv_saturation_t __saturation,
                                                      __nv_fp8_interpretation_t __kind) {
    return __nv_cvt_float_to_fp8(__bfloat162float(__h), __saturation, __kind);
}

#define __KK_PAIR_TO_FP8(__pair, _Pair, __scalar, _Scalar)                                                   \
    inline __nv_fp8x2_storage_t __pair(_Pair __v, __nv_saturation_t __saturation,                            \
                                       __nv_fp8_interpretation_t __kind) {                                   \
        return __scalar(_Scalar{__v.x}, __saturation, __kind) |                                              \
               __scalar(_Scalar{__v.y}, __saturation, __kind) << 8;                                          \
    }

__KK_PAIR_TO_FP8(__nv_cvt_double2_to_fp8x2, double2, __nv_cvt_double_to_fp8, double)
__KK_PAIR_TO_FP8(__nv_cvt_float2_to_fp8x2, float2, __nv_cvt_float_to_fp8, float)
__KK_PAIR_TO_FP8(__nv_cvt_halfraw2_to_fp8x2, __half2_raw, __nv_cvt_halfraw_to_fp8, __half_raw)
__KK_PAIR_TO_FP8(__nv_cvt_bfloat16raw2_to_fp8x2, __nv_bfloat162_raw, __nv_cvt_bfloat16raw_to_fp8,
                 __nv_bfloat16_raw)
#undef __KK_PAIR_TO_FP8

// e5m2 is the top byte of a half. So is e4m3, one bit lower and with a bias that is 8 less.
inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t __byte, __nv_fp8_interpretation_t __kind) {
    int __magnitude = __byte & 0x7f;
    if (__magnitude > (__kind == __NV_E4M3 ? 0x7e : 0x7c)) return {0x7fff};
    if (__kind == __NV_E5M2) return {(unsigned short)(__byte << 8)};
    return __float2half(256 * __half2float(__ushort_as_half((__byte & 0x80) << 8 | __magnitude << 7)));
}

inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t __two, __nv_fp8_interpretation_t __kind) {
    return {__nv_cvt_fp8_to_halfraw(__two & 0xff, __kind).x, __nv_cvt_fp8_to_halfraw(__two >> 8, __kind).x};
}

#ifdef __CUDA_NO_FP8_CONVERSIONS__
#define __KK_INWARD(...)
#else
#define __KK_INWARD(...) __VA_ARGS__
#endif
#if defined(__CUDA_NO_FP8_CONVERSIONS__) || defined(__CUDA_NO_FP8_CONVERSION_OPERATORS__)
#define __KK_OUTWARD(...)
#else
#define __KK_OUTWARD(...) __VA_ARGS__
#endif

// Every conversion is explicit, and those inward saturate.
#define __KK_FROM(_Self, __kind, _From, __convert)                                                           \
    __KK_INWARD(explicit _Self(_From __value) : __x(__convert(__value, __NV_SATFINITE, __kind)) {})
#define __KK_TO_INTEGER(_Tp)                                                                                 \
    __KK_OUTWARD(explicit operator _Tp() const { return __kk::fp::saturate_to<_Tp>(float(*this)); })
#define __KK_INTEGERS(_Self, __kind, _Tp)                                                                    \
    __KK_FROM(_Self, __kind, signed _Tp, __nv_cvt_float_to_fp8)                                              \
    __KK_FROM(_Self, __kind, unsigned _Tp, __nv_cvt_float_to_fp8)                                            \
    __KK_TO_INTEGER(signed _Tp)                                                                              \
    __KK_TO_INTEGER(unsigned _Tp)

#define __KK_FP8(_Self, __kind)                                                                              \
    struct _Self {                                                                                           \
        __nv_fp8_storage_t __x;                                                                              \
        _Self() = default;                                                                                   \
        __KK_FROM(_Self, __kind, __half, __nv_cvt_halfraw_to_fp8)                                            \
        __KK_FROM(_Self, __kind, __nv_bfloat16, __nv_cvt_bfloat16raw_to_fp8)                                 \
        __KK_FROM(_Self, __kind, float, __nv_cvt_float_to_fp8)                                               \
        __KK_FROM(_Self, __kind, double, __nv_cvt_double_to_fp8)                                             \
        __KK_INTEGERS(_Self, __kind, short)                                                                  \
        __KK_INTEGERS(_Self, __kind, int)                                                                    \
        __KK_INTEGERS(_Self, __kind, long)                                                                   \
        __KK_INTEGERS(_Self, __kind, long long)                                                              \
        __KK_TO_INTEGER(char)                                                                                \
        __KK_TO_INTEGER(signed char)                                                                         \
        __KK_TO_INTEGER(unsigned char)                                                                       \
        __KK_OUTWARD(                                                                                        \
            explicit operator __half() const { return __nv_cvt_fp8_to_halfraw(__x, __kind); }                \
            explicit operator float() const { return __half2float(operator __half()); }                      \
            explicit operator __nv_bfloat16() const { return __float2bfloat16(float(*this)); }               \
            explicit operator double() const { return float(*this); }                                        \
            explicit operator bool() const { return (__x & 0x7f) != 0; })                                    \
    };

#define __KK_FP8X2(_Self, __kind)                                                                            \
    struct _Self {                                                                                           \
        __nv_fp8x2_storage_t __x;                                                                            \
        _Self() = default;                                                                                   \
        __KK_FROM(_Self, __kind, __half2, __nv_cvt_halfraw2_to_fp8x2)                                        \
        __KK_FROM(_Self, __kind, __nv_bfloat162, __nv_cvt_bfloat16raw2_to_fp8x2)                             \
        __KK_FROM(_Self, __kind, float2, __nv_cvt_float2_to_fp8x2)                                           \
        __KK_FROM(_Self, __kind, double2, __nv_cvt_double2_to_fp8x2)                                         \
        __KK_OUTWARD(                                                                                        \
            explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, __kind); }            \
            explicit operator float2() const { return __half22float2(operator __half2()); })                 \
    };

#define __KK_FROM_PAIRS(_Self, _Two, _Pair)                                                                  \
    explicit _Self(_Pair __low, _Pair __high) : __x(_Two(__low).__x | unsigned(_Two(__high).__x) << 16) {}
#define __KK_FROM_FOUR(_Self, _Two, _Four, _Pair)                                                            \
    explicit _Self(_Four __v)                                                                                \
        : __x(_Two(_Pair{__v.x, __v.y}).__x | unsigned(_Two(_Pair{__v.z, __v.w}).__x) << 16) {}
#define __KK_FP8X4(_Self, _Two, __kind)                                                                      \
    struct _Self {                                                                                           \
        __nv_fp8x4_storage_t __x;                                                                            \
        _Self() = default;                                                                                   \
        __KK_INWARD(                                                                                         \
            __KK_FROM_PAIRS(_Self, _Two, __half2)                                                            \
            __KK_FROM_PAIRS(_Self, _Two, __nv_bfloat162)                                                     \
            __KK_FROM_FOUR(_Self, _Two, float4, float2)                                                      \
            __KK_FROM_FOUR(_Self, _Two, double4, double2)                                                    \
            __KK_FROM_FOUR(_Self, _Two, double4_16a, double2)                                                \
            __KK_FROM_FOUR(_Self, _Two, double4_32a, double2))                                               \
        __KK_OUTWARD(explicit operator float4() const {                                                      \
            float2 __low = __half22float2(__nv_cvt_fp8x2_to_halfraw2(__x & 0xffff, __kind));                 \
            float2 __high = __half22float2(__nv_cvt_fp8x2_to_halfraw2(__x >> 16, __kind));                   \
            return {__low.x, __low.y, __high.x, __high.y};                                                   \
        })                                                                                                   \
    };

__KK_FP8(__nv_fp8_e4m3, __NV_E4M3)
__KK_FP8(__nv_fp8_e5m2, __NV_E5M2)
__KK_FP8X2(__nv_fp8x2_e4m3, __NV_E4M3)
__KK_FP8X2(__nv_fp8x2_e5m2, __NV_E5M2)
__KK_FP8X4(__nv_fp8x4_e4m3, __nv_fp8x2_e4m3, __NV_E4M3)
__KK_FP8X4(__nv_fp8x4_e5m2, __nv_fp8x2_e5m2, __NV_E5M2)

#undef __KK_FP8X4
#undef __KK_FROM_FOUR
#undef __KK_FROM_PAIRS
#undef __KK_FP8X2
#undef __KK_FP8
#undef __KK_INTEGERS
#undef __KK_TO_INTEGER
#undef __KK_FROM
#undef __KK_OUTWARD
#undef __KK_INWARD
