// SiLU for the CPU, where exp is a call to the C library that keeps a loop from being vectorised.
#pragma once
#include <metal_stdlib>

// exp(-x) for x of 0 or more, as exp(r) / 2^n with |r| < 0.35. It is 0 for NaN.
inline float exp_of_minus(float x) {
    const float bounded = x < 104.0f ? x : 104.0f;
    const int n = int(metal::fma(bounded, M_LOG2E_F, 0.5f));
    const float r = metal::fma(float(n), -2.12194440e-4f, metal::fma(float(n), 0.693359375f, -bounded));  // ln 2, split
    float series = 1.0f / 5040;
    series = metal::fma(series, r, 1.0f / 720);
    series = metal::fma(series, r, 1.0f / 120);
    series = metal::fma(series, r, 1.0f / 24);
    series = metal::fma(series, r, 1.0f / 6);
    series = metal::fma(series, r, 1.0f / 2);
    series = metal::fma(series, r, 1.0f);
    series = metal::fma(series, r, 1.0f);
    return series * as_type<float>((127 + 64 - n) << 23) * 0x1p-64f;  // in two steps, to reach the subnormals
}

inline float inline_silu(float x) {
    const float small = exp_of_minus(metal::fabs(x));
    return (x < -128.0f ? -128.0f : x) * ((x < 0.0f ? small : 1.0f) / (1.0f + small));
}
