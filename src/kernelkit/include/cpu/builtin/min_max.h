// min, max and abs. The overloads are NVRTC's, so a call that is ambiguous there is ambiguous here.
#pragma once

#include "float_format.h"

// A number beats a NaN, and -0 is less than +0; libm promises only the first, and is not inlined.
#define __KK_REAL_EXTREMUM(name, T, wins, merge_zeros)                                                       \
    inline T name(T a, T b) {                                                                                \
        T tied = __kk::fp::T##_from_bits(__kk::fp::to_bits(a) merge_zeros __kk::fp::to_bits(b));             \
        T chosen = ((a wins b) | (b != b)) ? a : b;                                                          \
        return __kk::fp::gpu_result(a == b ? tied : chosen, a, b);                                           \
    }

__KK_REAL_EXTREMUM(fminf, float, <, |)
__KK_REAL_EXTREMUM(fmaxf, float, >, &)
__KK_REAL_EXTREMUM(fmin, double, <, |)
__KK_REAL_EXTREMUM(fmax, double, >, &)
#undef __KK_REAL_EXTREMUM

// With one signed and one unsigned operand, both are taken as unsigned.
#define __KK_INTEGER_EXTREMUM(name, T, wins)                                                                 \
    inline T name(T a, T b) { return a wins b ? a : b; }                                                     \
    inline unsigned T name(unsigned T a, unsigned T b) { return a wins b ? a : b; }                          \
    inline unsigned T name(T a, unsigned T b) { return name((unsigned T)a, b); }                             \
    inline unsigned T name(unsigned T a, T b) { return name(a, (unsigned T)b); }

#define __KK_EXTREMUM(name, wins)                                                                            \
    __KK_INTEGER_EXTREMUM(name, int, wins)                                                                   \
    __KK_INTEGER_EXTREMUM(name, long, wins)                                                                  \
    __KK_INTEGER_EXTREMUM(name, long long, wins)                                                             \
    inline unsigned u##name(unsigned a, unsigned b) { return name(a, b); }                                   \
    inline long long ll##name(long long a, long long b) { return name(a, b); }                               \
    inline unsigned long long ull##name(unsigned long long a, unsigned long long b) { return name(a, b); }   \
    inline float f##name(float a, float b) { return f##name##f(a, b); }                                      \
    inline float name(float a, float b) { return f##name##f(a, b); }                                         \
    inline double name(double a, double b) { return f##name(a, b); }                                         \
    inline double name(float a, double b) { return f##name(double(a), b); }                                  \
    inline double name(double a, float b) { return f##name(a, double(b)); }

__KK_EXTREMUM(min, <)
__KK_EXTREMUM(max, >)
#undef __KK_EXTREMUM
#undef __KK_INTEGER_EXTREMUM

// Negating as unsigned makes the most negative value its own absolute value, as on a GPU.
inline int abs(int x) { return x < 0 ? int(0u - x) : x; }
inline long abs(long x) { return x < 0 ? long(0ul - x) : x; }
inline long long abs(long long x) { return x < 0 ? (long long)(0ull - x) : x; }
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }
inline float abs(float x) { return __builtin_fabsf(x); }
inline double abs(double x) { return __builtin_fabs(x); }
