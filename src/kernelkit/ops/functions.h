// The math of the ops, in float32. On the CPU a call of the C library would keep a loop from being vectorised, so
// there each is written out.
#pragma once
#include <kernelkit/math.h>

#include "portable.h"

// On a GPU, for results of 16 bits, which cannot show the few ULPs that its quick exponential is off by.
#ifndef NARROW
#define NARROW 0
#endif

// exp(r) 2^n, with |r| < 0.35.
inline float written_out_exp(float x) {
    const bool is_zero = x < -104.0f;  // apart, since an underflow is slow on some processors
    const float bounded = is_zero ? 0.0f : x > 89.0f ? 89.0f : x;
    const float rounder = 0x1.8p23f, rounded = metal::fma(bounded, M_LOG2E_F, rounder), n = rounded - rounder;
    const float r = metal::fma(n, 2.12194440e-4f, metal::fma(n, -0.693359375f, bounded));  // ln 2, in two parts
    float series = 1.0f / 5040;
    series = metal::fma(series, r, 1.0f / 720);
    series = metal::fma(series, r, 1.0f / 120);
    series = metal::fma(series, r, 1.0f / 24);
    series = metal::fma(series, r, 1.0f / 6);
    series = metal::fma(series, r, 1.0f / 2);
    series = metal::fma(series, r, 1.0f);
    series = metal::fma(series, r, 1.0f);
    // Two factors, because 2^n itself may be out of range.
    const uint exponents = as_type<uint>(rounded) - as_type<uint>(rounder) + 2 * 127, first = exponents / 2;
    return is_zero ? 0.0f : series * as_type<float>(first << 23) * as_type<float>((exponents - first) << 23);
}

inline float exp_of(float x) {
    if (!NARROW) return ON_CPU ? written_out_exp(x) : metal::exp(x);
    const float root = metal::fast::exp2(0.5f * M_LOG2E_F * x);  // which has no subnormals, but its square has
    return root * root;
}

inline float sigmoid_of(float x) {
    if (!ON_CPU && !NARROW) return kernelkit::sigmoid(x);
    const float small = exp_of(-metal::fabs(x)), above = x < 0.0f ? small : 1.0f;
    return ON_CPU ? above / (1.0f + small) : metal::fast::divide(above, 1.0f + small);
}

inline float silu_of(float x) {
    return !ON_CPU && !NARROW ? kernelkit::silu(x) : (x < -128.0f ? -128.0f : x) * sigmoid_of(x);
}

inline float tanh_of(float x) {
    if (!ON_CPU) return metal::precise::tanh(x);
    const float size = metal::fabs(x), z = x * x, small = written_out_exp(-2.0f * size);
    // A minimax fit up to 0.625, below which the quotient would cancel.
    const float fit =
        (((-0.00570490891f * z + 0.0206390205f) * z - 0.0537396957f) * z + 0.13331442f) * z - 0.333332819f;
    return metal::copysign(size < 0.625f ? metal::fma(size * z, fit, size) : (1.0f - small) / (1.0f + small), x);
}

// Phi(-a) is the square of 2^P(a), where P is a minimax fit. That is off by 2e-5 at first, and by 3e-4 where only
// bfloat has results that small.
inline float narrow_gelu(float x) {
    const float a = metal::fmin(metal::fabs(x), 14.5f);
    float fit = -9.13087184e-10f;
    fit = metal::fma(fit, a, 6.79446723e-08f);
    fit = metal::fma(fit, a, -2.21221844e-06f);
    fit = metal::fma(fit, a, 4.17287663e-05f);
    fit = metal::fma(fit, a, -0.00051094433f);
    fit = metal::fma(fit, a, 0.0043405144f);
    fit = metal::fma(fit, a, -0.0270068823f);
    fit = metal::fma(fit, a, -0.229348068f);
    fit = metal::fma(fit, a, -0.575518682f);
    const float root = metal::fast::exp2(metal::fma(fit, a, -0.500012488f));
    return metal::fma(-a * root, root, x < 0.0f ? 0.0f : x);
}

// x Phi(x), with Phi the normal distribution. Phi(-a) is exp(-a a / 2) t P(t), where t = 1 / (1 + 0.28125 a) and P is a
// minimax fit with a relative error of 6e-8. Unlike 1 + erf, this keeps the digits of small results.
inline float gelu_of(float x) {
    if (NARROW) return narrow_gelu(x);
    const float a = metal::fabs(x) < 15.0f ? metal::fabs(x) : 15.0f, square = a * a;
    const float t = metal::fast::divide(1.0f, metal::fma(a, 0.28125f, 1.0f));
    float fit = 0.0221658592f;
    fit = metal::fma(fit, t, -0.0791027584f);
    fit = metal::fma(fit, t, 0.0606514146f);
    fit = metal::fma(fit, t, 0.0275256725f);
    fit = metal::fma(fit, t, 0.0497999921f);
    fit = metal::fma(fit, t, 0.0930715135f);
    fit = metal::fma(fit, t, 0.101205894f);
    fit = metal::fma(fit, t, 0.112496091f);
    fit = metal::fma(fit, t, 0.112186351f);
    fit = metal::fma(fit, 0.5f * metal::fma(-a, a, square), fit);  // for what rounding the square lost
    return metal::fma(-a * t * fit, exp_of(-0.5f * square), x < 0.0f ? 0.0f : x);
}
