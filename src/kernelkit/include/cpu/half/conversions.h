// Conversions to and from one 16-bit format, and moves between its pairs. See family.h.

inline __KK_H __KK_NAMED(__ushort_as_, )(unsigned short __bits) { return __KK_RAW{__bits}; }
inline __KK_H __KK_NAMED(__short_as_, )(short __bits) { return __KK_FROM_BITS(__bits); }
inline unsigned short __KK_NAMED(__, _as_ushort)(__KK_H __h) { return __kk::fp::__encoding(__h); }
inline short __KK_NAMED(__, _as_short)(__KK_H __h) { return __kk::fp::__encoding(__h); }

inline float __KK_NAMED(__, 2float)(__KK_H __h) { return __KK_VALUE(__h); }
inline __KK_H __KK_NAMED(__float2, )(float __f) { return __KK_FROM_BITS(__KK_FORMAT::from_float(__f)); }
inline __KK_H __KK_NAMED(__float2, _rn)(float __f) { return __KK_ROUND(__f); }
inline __KK_H __KK_NAMED(__double2, )(double __d) {
    return __KK_FROM_BITS(__KK_FORMAT::from_double(__d, __kk::fp::Rounding::rn));
}

#define __KK_FROM_FLOAT(__mode)                                                                              \
    inline __KK_H __KK_NAMED(__float2, _##__mode)(float __f) {                                               \
        if (__f != __f) return __KK_ROUND(__f);                                                              \
        return __KK_FROM_BITS(__KK_FORMAT::from_double(__f, __kk::fp::Rounding::__mode));                    \
    }

__KK_FROM_FLOAT(rz)
__KK_FROM_FLOAT(ru)
__KK_FROM_FLOAT(rd)
#undef __KK_FROM_FLOAT

#define __KK_TO_INTEGER(__suffix, _Tp, __mode)                                                               \
    inline _Tp __KK_NAMED(__, __suffix##_##__mode)(__KK_H __h) {                                             \
        return __kk::fp::saturate_to<_Tp>(__kk::fp::integral_##__mode(__KK_VALUE(__h)));                     \
    }
#define __KK_BOTH_WAYS(__prefix, __suffix, _Tp, __mode)                                                      \
    __KK_TO_INTEGER(__suffix, _Tp, __mode)                                                                   \
    inline __KK_H __KK_NAMED(__prefix, _##__mode)(_Tp __i) {                                                 \
        return __KK_FROM_BITS(__KK_FORMAT::from_integer(__i, __kk::fp::Rounding::__mode));                   \
    }
#define __KK_EVERY_MODE(...)                                                                                 \
    __KK_BOTH_WAYS(__VA_ARGS__, rn)                                                                          \
    __KK_BOTH_WAYS(__VA_ARGS__, rz)                                                                          \
    __KK_BOTH_WAYS(__VA_ARGS__, ru)                                                                          \
    __KK_BOTH_WAYS(__VA_ARGS__, rd)

__KK_TO_INTEGER(2char, signed char, rz)
__KK_TO_INTEGER(2uchar, unsigned char, rz)
__KK_EVERY_MODE(__short2, 2short, short)
__KK_EVERY_MODE(__ushort2, 2ushort, unsigned short)
__KK_EVERY_MODE(__int2, 2int, int)
__KK_EVERY_MODE(__uint2, 2uint, unsigned)
__KK_EVERY_MODE(__ll2, 2ll, long long)
__KK_EVERY_MODE(__ull2, 2ull, unsigned long long)
#undef __KK_EVERY_MODE
#undef __KK_BOTH_WAYS
#undef __KK_TO_INTEGER

inline __KK_H2 __KK_NAMED(make_, 2)(__KK_H __low, __KK_H __high) { return {__low, __high}; }
inline __KK_H2 __KK_NAMED(__halves2, 2)(__KK_H __low, __KK_H __high) { return {__low, __high}; }
inline __KK_H2 __KK_BROADCAST(__KK_H __h) { return {__h, __h}; }
inline __KK_H2 __KK_NAMED(__floats2, 2_rn)(float __a, float __b) {
    return {__KK_ROUND(__a), __KK_ROUND(__b)};
}
inline __KK_H2 __KK_NAMED(__float2, 2_rn)(float __f) { return __KK_BROADCAST(__KK_ROUND(__f)); }
inline __KK_H2 __KK_NAMED(__float22, 2_rn)(float2 __f) { return {__KK_ROUND(__f.x), __KK_ROUND(__f.y)}; }
inline float2 __KK_NAMED(__, 22float2)(__KK_H2 __a) { return {__KK_VALUE(__a.x), __KK_VALUE(__a.y)}; }
inline float __low2float(__KK_H2 __a) { return __KK_VALUE(__a.x); }
inline float __high2float(__KK_H2 __a) { return __KK_VALUE(__a.y); }
inline __KK_H __KK_NAMED(__low2, )(__KK_H2 __a) { return __a.x; }
inline __KK_H __KK_NAMED(__high2, )(__KK_H2 __a) { return __a.y; }
inline __KK_H2 __KK_NAMED(__low2, 2)(__KK_H2 __a) { return {__a.x, __a.x}; }
inline __KK_H2 __KK_NAMED(__high2, 2)(__KK_H2 __a) { return {__a.y, __a.y}; }
inline __KK_H2 __KK_NAMED(__lows2, 2)(__KK_H2 __a, __KK_H2 __b) { return {__a.x, __b.x}; }
inline __KK_H2 __KK_NAMED(__highs2, 2)(__KK_H2 __a, __KK_H2 __b) { return {__a.y, __b.y}; }
inline __KK_H2 __lowhigh2highlow(__KK_H2 __a) { return {__a.y, __a.x}; }
