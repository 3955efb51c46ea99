// Arithmetic, math functions and atomicAdd for one 16-bit format. See family.h.
//
// A float has more than twice the precision of either format, so a sum, product, quotient or root that is
// computed in float and rounded again is the correctly rounded one.

#define __KK_UNARY(__scalar, __pair, __formula)                                                              \
    inline __KK_H __scalar(__KK_H __h) {                                                                     \
        float __a = __KK_VALUE(__h);                                                                         \
        return __KK_ROUND(__formula);                                                                        \
    }                                                                                                        \
    inline __KK_H2 __pair(__KK_H2 __h) { return {__scalar(__h.x), __scalar(__h.y)}; }

#define __KK_BINARY(__scalar, __pair, __formula)                                                             \
    inline __KK_H __scalar(__KK_H __g, __KK_H __h) {                                                         \
        float __a = __KK_VALUE(__g), __b = __KK_VALUE(__h);                                                  \
        return __KK_ROUND(__formula);                                                                        \
    }                                                                                                        \
    inline __KK_H2 __pair(__KK_H2 __g, __KK_H2 __h) {                                                        \
        return {__scalar(__g.x, __h.x), __scalar(__g.y, __h.y)};                                             \
    }

__KK_BINARY(__hadd, __hadd2, __a + __b)
__KK_BINARY(__hsub, __hsub2, __a - __b)
__KK_BINARY(__hmul, __hmul2, __a * __b)
__KK_BINARY(__hdiv, __h2div, __fdiv_rn(__a, __b))
__KK_BINARY(__hadd_rn, __hadd2_rn, __fadd_rn(__a, __b))
__KK_BINARY(__hsub_rn, __hsub2_rn, __fsub_rn(__a, __b))
__KK_BINARY(__hmul_rn, __hmul2_rn, __fmul_rn(__a, __b))
__KK_BINARY(__hadd_sat, __hadd2_sat, __saturatef(__a + __b))
__KK_BINARY(__hsub_sat, __hsub2_sat, __saturatef(__a - __b))
__KK_BINARY(__hmul_sat, __hmul2_sat, __saturatef(__a * __b))
__KK_BINARY(__hmin, __hmin2, fminf(__a, __b))
__KK_BINARY(__hmax, __hmax2, fmaxf(__a, __b))
__KK_BINARY(__hmin_nan, __hmin2_nan, __a != __a ? __a : __b != __b ? __b : fminf(__a, __b))
__KK_BINARY(__hmax_nan, __hmax2_nan, __a != __a ? __a : __b != __b ? __b : fmaxf(__a, __b))

__KK_UNARY(__hneg, __hneg2, -__a)
__KK_UNARY(__habs, __habs2, fabsf(__a))
__KK_UNARY(hceil, h2ceil, ceilf(__a))
__KK_UNARY(hfloor, h2floor, floorf(__a))
__KK_UNARY(hrint, h2rint, rintf(__a))
__KK_UNARY(htrunc, h2trunc, truncf(__a))
__KK_UNARY(hsqrt, h2sqrt, sqrtf(__a))
__KK_UNARY(hrcp, h2rcp, __frcp_rn(__a))
#undef __KK_BINARY
#undef __KK_UNARY

// In float, these would land on a tie for a few inputs.
#define __KK_MATH(__scalar, __pair, __function)                                                              \
    inline __KK_H __scalar(__KK_H __h) {                                                                     \
        return __KK_FROM_BITS(__kk::fp::round_result<__KK_FORMAT>(__function(double(__KK_VALUE(__h)))));     \
    }                                                                                                        \
    inline __KK_H2 __pair(__KK_H2 __h) { return {__scalar(__h.x), __scalar(__h.y)}; }

__KK_MATH(hrsqrt, h2rsqrt, rsqrt)
__KK_MATH(hexp, h2exp, exp)
__KK_MATH(hexp2, h2exp2, exp2)
__KK_MATH(hexp10, h2exp10, exp10)
__KK_MATH(hlog, h2log, log)
__KK_MATH(hlog2, h2log2, log2)
__KK_MATH(hlog10, h2log10, log10)
__KK_MATH(hsin, h2sin, sin)
__KK_MATH(hcos, h2cos, cos)
__KK_MATH(htanh, h2tanh, tanh)
__KK_MATH(htanh_approx, h2tanh_approx, tanh)
#undef __KK_MATH

inline __KK_H __hfma(__KK_H __a, __KK_H __b, __KK_H __c) {
    double __sum = __kk::fp::multiply_add_to_odd(__KK_VALUE(__a), __KK_VALUE(__b), __KK_VALUE(__c));
    return __KK_FROM_BITS(__kk::fp::round_result<__KK_FORMAT>(__sum));
}
inline __KK_H __hfma_sat(__KK_H __a, __KK_H __b, __KK_H __c) {
    return __KK_ROUND(__saturatef(__KK_VALUE(__hfma(__a, __b, __c))));
}
inline __KK_H __hfma_relu(__KK_H __a, __KK_H __b, __KK_H __c) {
    return __hmax_nan(__hfma(__a, __b, __c), __KK_FROM_BITS(0));
}

#define __KK_TERNARY_PAIR(__scalar, __pair)                                                                  \
    inline __KK_H2 __pair(__KK_H2 __a, __KK_H2 __b, __KK_H2 __c) {                                           \
        return {__scalar(__a.x, __b.x, __c.x), __scalar(__a.y, __b.y, __c.y)};                               \
    }

__KK_TERNARY_PAIR(__hfma, __hfma2)
__KK_TERNARY_PAIR(__hfma_sat, __hfma2_sat)
__KK_TERNARY_PAIR(__hfma_relu, __hfma2_relu)
#undef __KK_TERNARY_PAIR

// Complex a * b + c. The products of a.x are added, and rounded, before those of a.y.
inline __KK_H2 __hcmadd(__KK_H2 __a, __KK_H2 __b, __KK_H2 __c) {
    return __hfma2(__KK_H2(__hneg(__a.y), __a.y), __lowhigh2highlow(__b),
                   __hfma2(__KK_BROADCAST(__a.x), __b, __c));
}

inline __KK_H atomicAdd(__KK_H* __address, __KK_H __value) {
    return __kk::atomic_update(__address, [=](__KK_H __old) { return __hadd(__old, __value); });
}
inline __KK_H2 atomicAdd(__KK_H2* __address, __KK_H2 __value) {
    return __kk::atomic_update(__address, [=](__KK_H2 __old) { return __hadd2(__old, __value); });
}
