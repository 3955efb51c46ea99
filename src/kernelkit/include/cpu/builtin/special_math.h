// The part of CUDA's math library that not every libm has. Floats are computed in double and rounded once.
#pragma once

#include "math.h"
#include "min_max.h"

namespace __kk::fp {

extern "C" double jn(int, double) noexcept;
extern "C" double yn(int, double) noexcept;

constexpr double pi = 3.141592653589793;
constexpr double half_root_pi = 0.886226925452758;
constexpr double infinite = __builtin_inf();

// sin(pi * (x + quarter_turns / 2)). The reduction is exact, so whole and half turns give exact results.
inline double sine_of_half_turns(double x, int quarter_turns) {
    if (!isfinite(x)) return x - x;
    double within_turn = fmod(x, 2.0), quarters = rint(2 * within_turn);
    double angle = pi * (within_turn - quarters / 2);
    int quadrant = int(quarters) + quarter_turns;
    double value = quadrant & 1 ? cos(angle) : sin(angle);
    if (value == 0) return quarter_turns ? 0.0 : copysign(0.0, x);
    return quadrant & 2 ? -value : value;
}

// The Euclidean length, or its reciprocal. Scaling by a power of two keeps the squares in range.
template <class T> inline T length(int count, const T* values, bool reciprocal) {
    double largest = 0, sum = 0;
    for (int i = 0; i < count; ++i) largest = fmax(largest, fabs(double(values[i])));
    if (largest == infinite) return reciprocal ? 0 : infinite;
    int exponent = largest == 0 ? 0 : ilogb(largest);
    for (int i = 0; i < count; ++i) {
        double scaled = ldexp(double(values[i]), -exponent);
        sum += scaled * scaled;
    }
    return reciprocal ? ldexp(1 / sqrt(sum), -exponent) : ldexp(sqrt(sum), exponent);
}

// The modified Bessel function of order 0 or 1, at x >= 0.
inline double bessel_i(int order, double x) {
    if (x > 720) return infinite;
    double sum = 1;
    if (x > 20) {
        for (int k = 30; k > 0; --k)
            sum = 1 + sum * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
        double root = exp(x / 2);  // exp(x) overflows before the result does
        return root * (sum / sqrt(2 * pi * x)) * root;
    }
    // The power series multiplies dozens of factors, so their rounding errors are carried along.
    double half = x / 2, square = __dmul_rn(half, half), square_error = fma(half, half, -square), error = 0;
    for (int k = 40; k > 0; --k) {
        double divisor = k * (k + order), ratio = __ddiv_rn(square, divisor), term = __dmul_rn(sum, ratio);
        double ratio_error = (fma(-ratio, divisor, square) + square_error) / divisor;
        error = fma(sum, ratio, -term) + sum * ratio_error + error * ratio;
        sum = 1 + term;
        error += term > 1 ? 1 - (sum - term) : term - (sum - 1);
    }
    return order ? half * (sum + error) : sum + error;
}

}  // namespace __kk::fp

extern "C" {
double j0(double) noexcept;
double j1(double) noexcept;
double y0(double) noexcept;
double y1(double) noexcept;
}

// Unlike libm, CUDA has no negative orders.
inline double jn(int order, double x) { return order < 0 ? nan("") : __kk::fp::jn(order, x); }
inline double yn(int order, double x) { return order < 0 ? nan("") : __kk::fp::yn(order, x); }
inline double cyl_bessel_i0(double x) { return __kk::fp::bessel_i(0, fabs(x)); }
inline double cyl_bessel_i1(double x) { return copysign(__kk::fp::bessel_i(1, fabs(x)), x); }

inline double exp10(double x) { return pow(__kk::fp::opaque(10.0), x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline double sinpi(double x) { return __kk::fp::sine_of_half_turns(x, 0); }
inline double cospi(double x) { return __kk::fp::sine_of_half_turns(x, 1); }

// libm's cube root can be three units out; a Newton step brings its reciprocal within CUDA's one.
inline double rcbrt(double x) {
    double root = 1 / cbrt(x);
    if (root == 0 || !isfinite(root)) return root;
    return root + root * (1 - x * root * root * root) / 3;
}

inline double erfcx(double x) {
    if (x < -27) return __kk::fp::infinite;
    if (x < 26) {
        double square = __dmul_rn(x, x), value = exp(square) * erfc(x);
        return isinf(value) ? value : fma(value, fma(x, x, -square), value);
    }
    double sum = 1;  // erfc is about to underflow: use the asymptotic series
    for (int k = 8; k > 0; --k) sum = 1 - sum * (k - 0.5) / (x * x);
    return 0.5641895835477563 * sum / x;
}

// In the tail, erfc magnifies the rounding error of x / sqrt(2) a thousandfold, so that is corrected for.
inline double normcdf(double x) {
    constexpr double root_half = 0.7071067811865476, root_half_error = -4.833646656726457e-17;
    double t = __dmul_rn(-x, root_half);
    if (!(x < 0 && x > -40)) return erfc(t) / 2;
    double error = fma(-x, root_half, -t) - x * root_half_error;
    return (erfc(t) - error * exp(-t * t) / __kk::fp::half_root_pi) / 2;
}

namespace __kk::fp {

// Newton's method for erf(x) = y, |y| <= 1/2.
inline double central_erfinv(double y) {
    double x = y * half_root_pi;
    for (int step = 0; step < 4 && fabs(y) > 1e-9; ++step) x -= (erf(x) - y) * half_root_pi * exp(x * x);
    return x;
}

// Newton's method for log(erfc(x)) = log(y), y <= 1/2, which is nearly a parabola.
inline double tail_erfcinv(double y) {
    if (y == 0) return infinite;
    double x = sqrt(-log(y));
    for (int step = 0; step < 6; ++step) {
        double scaled = erfcx(x);
        x += (y > 1e-300 ? log(erfc(x) / y) : log(scaled) - x * x - log(y)) * half_root_pi * scaled;
    }
    return x;
}

}  // namespace __kk::fp

inline double erfinv(double y) {
    return fabs(y) <= 0.5 ? __kk::fp::central_erfinv(y) : copysign(__kk::fp::tail_erfcinv(1 - fabs(y)), y);
}
inline double erfcinv(double y) { return y < 0.5 ? __kk::fp::tail_erfcinv(y) : erfinv(1 - y); }
inline double normcdfinv(double p) { return 0 - 1.4142135623730951 * erfcinv(2 * p); }

#define __KK_THROUGH_DOUBLE(name)                                                                            \
    inline float name##f(float x) { return float(name(double(x))); }                                         \
    inline float name(float x) { return name##f(x); }

__KK_THROUGH_DOUBLE(j0)
__KK_THROUGH_DOUBLE(j1)
__KK_THROUGH_DOUBLE(y0)
__KK_THROUGH_DOUBLE(y1)
__KK_THROUGH_DOUBLE(cyl_bessel_i0)
__KK_THROUGH_DOUBLE(cyl_bessel_i1)
__KK_THROUGH_DOUBLE(exp10)
__KK_THROUGH_DOUBLE(rsqrt)  // in float, clang may use an estimate that is NaN at 0
__KK_THROUGH_DOUBLE(sinpi)
__KK_THROUGH_DOUBLE(cospi)
__KK_THROUGH_DOUBLE(rcbrt)
__KK_THROUGH_DOUBLE(erfcx)
__KK_THROUGH_DOUBLE(erfinv)
__KK_THROUGH_DOUBLE(erfcinv)
__KK_THROUGH_DOUBLE(normcdf)
__KK_THROUGH_DOUBLE(normcdfinv)
#undef __KK_THROUGH_DOUBLE

inline float jnf(int order, float x) { return float(jn(order, double(x))); }
inline float ynf(int order, float x) { return float(yn(order, double(x))); }
inline float jn(int order, float x) { return jnf(order, x); }
inline float yn(int order, float x) { return ynf(order, x); }

#define __KK_SINE_AND_COSINE(name, T, sine, cosine)                                                          \
    inline void name(T x, T* s, T* c) { *s = sine(x), *c = cosine(x); }

__KK_SINE_AND_COSINE(sincos, double, sin, cos)
__KK_SINE_AND_COSINE(sincos, float, sin, cos)
__KK_SINE_AND_COSINE(sincosf, float, sin, cos)
__KK_SINE_AND_COSINE(sincospi, double, sinpi, cospi)
__KK_SINE_AND_COSINE(sincospi, float, sinpi, cospi)
__KK_SINE_AND_COSINE(sincospif, float, sinpi, cospi)
#undef __KK_SINE_AND_COSINE

// CUDA has no float overloads of these: norm3d of floats is a double.
#define __KK_LENGTH(name, T, reciprocal, parameters, ...)                                                    \
    inline T name parameters {                                                                               \
        const T values[] = {__VA_ARGS__};                                                                    \
        return __kk::fp::length(sizeof values / sizeof(T), values, reciprocal);                              \
    }
#define __KK_LENGTHS(T, suffix)                                                                              \
    inline T norm##suffix(int count, const T* values) { return __kk::fp::length(count, values, false); }     \
    inline T rnorm##suffix(int count, const T* values) { return __kk::fp::length(count, values, true); }     \
    __KK_LENGTH(rhypot##suffix, T, true, (T a, T b), a, b)                                                   \
    __KK_LENGTH(norm3d##suffix, T, false, (T a, T b, T c), a, b, c)                                          \
    __KK_LENGTH(rnorm3d##suffix, T, true, (T a, T b, T c), a, b, c)                                          \
    __KK_LENGTH(norm4d##suffix, T, false, (T a, T b, T c, T d), a, b, c, d)                                  \
    __KK_LENGTH(rnorm4d##suffix, T, true, (T a, T b, T c, T d), a, b, c, d)

__KK_LENGTHS(double, )
__KK_LENGTHS(float, f)
#undef __KK_LENGTHS
#undef __KK_LENGTH
