// CUDA's C-style complex numbers on the CPU.
#pragma once

#include "builtin/numeric.h"

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

#define __KK_COMPLEX(_Complex2, _Real, __suffix)                                                             \
    inline _Complex2 make_##_Complex2(_Real __re, _Real __im) { return {__re, __im}; }                       \
    inline _Real cuCreal##__suffix(_Complex2 __z) { return __z.x; }                                          \
    inline _Real cuCimag##__suffix(_Complex2 __z) { return __z.y; }                                          \
    inline _Complex2 cuConj##__suffix(_Complex2 __z) { return {__z.x, -__z.y}; }                             \
    inline _Complex2 cuCadd##__suffix(_Complex2 __a, _Complex2 __b) {                                        \
        return {__a.x + __b.x, __a.y + __b.y};                                                               \
    }                                                                                                        \
    inline _Complex2 cuCsub##__suffix(_Complex2 __a, _Complex2 __b) {                                        \
        return {__a.x - __b.x, __a.y - __b.y};                                                               \
    }                                                                                                        \
    inline _Complex2 cuCmul##__suffix(_Complex2 __a, _Complex2 __b) {                                        \
        return {__a.x * __b.x - __a.y * __b.y, __a.x * __b.y + __a.y * __b.x};                               \
    }                                                                                                        \
    inline _Complex2 cuCfma##__suffix(_Complex2 __a, _Complex2 __b, _Complex2 __c) {                         \
        return {(__a.x * __b.x + __c.x) - __a.y * __b.y, (__a.x * __b.y + __c.y) + __a.y * __b.x};           \
    }                                                                                                        \
    /* Both operands are scaled by the divisor's size, so that its square neither overflows nor vanishes. */ \
    inline _Complex2 cuCdiv##__suffix(_Complex2 __a, _Complex2 __b) {                                        \
        _Real __scale = 1 / (fabs(__b.x) + fabs(__b.y));                                                     \
        __a = {__a.x * __scale, __a.y * __scale};                                                            \
        __b = {__b.x * __scale, __b.y * __scale};                                                            \
        _Complex2 __product = cuCmul##__suffix(__a, cuConj##__suffix(__b));                                  \
        _Real __inverse_norm = 1 / (__b.x * __b.x + __b.y * __b.y);                                          \
        return {__product.x * __inverse_norm, __product.y * __inverse_norm};                                 \
    }                                                                                                        \
    /* Unlike hypot, it is NaN for an infinity with a NaN. */                                                \
    inline _Real cuCabs##__suffix(_Complex2 __z) {                                                           \
        return isnan(__z.x) || isnan(__z.y) ? __z.x + __z.y : hypot(__z.x, __z.y);                           \
    }

__KK_COMPLEX(cuFloatComplex, float, f)
__KK_COMPLEX(cuDoubleComplex, double, )
#undef __KK_COMPLEX

inline cuComplex make_cuComplex(float __re, float __im) { return {__re, __im}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex __z) { return {__z.x, __z.y}; }
inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex __z) { return {float(__z.x), float(__z.y)}; }
