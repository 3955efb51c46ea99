// CUDA's fast single-precision intrinsics. They are more accurate here, but have the same domains.
#pragma once

#include "special_math.h"

inline float __expf(float x) { return expf(x); }
inline float __exp10f(float x) { return exp10f(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __log10f(float x) { return log10f(x); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __tanf(float x) { return tanf(x); }
inline float __tanhf(float x) { return tanhf(x); }
inline void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }

// Not powf: a negative base, 0 to the 0 and 1 to infinity are all NaN on a GPU.
inline float __powf(float x, float y) { return exp2f(y * log2f(x)); }

// A GPU multiplies by the reciprocal, which it flushes to zero when that is subnormal.
inline float __fdividef(float x, float y) { return fabsf(y) > 0x1p126f ? x * copysignf(0, y) : x / y; }
inline float fdividef(float x, float y) { return x / y; }
inline double fdivide(double x, double y) { return x / y; }

inline float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
