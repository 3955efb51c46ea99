// The two 16-bit floating-point formats, as operations on their encodings. Every NaN result is 0x7fff.
#pragma once

#include "../builtin/numeric.h"

struct __half;
struct __nv_bfloat16;

namespace __kk::fp {

struct Binary16 : Format<5, 10> {
    static constexpr unsigned short one_bits = 0x3c00;

#if defined(__aarch64__) || (defined(__F16C__) && defined(__clang__))
    static float __widen(unsigned short __h) { return __builtin_bit_cast(__fp16, __h); }
    static unsigned short __narrow(float __f) {
        __fp16 __h = __f;
        return __builtin_bit_cast(unsigned short, __h);
    }
#elif defined(__F16C__)
    typedef short __Shorts __attribute__((__vector_size__(16)));
    typedef float __Floats __attribute__((__vector_size__(16)));
    static float __widen(unsigned short __h) { return __builtin_ia32_vcvtph2ps(__Shorts{short(__h)})[0]; }
    static unsigned short __narrow(float __f) { return __builtin_ia32_vcvtps2ph(__Floats{__f}, 0)[0]; }
#else
    static float __widen(unsigned short __h) {
        unsigned __magnitude = __h & 0x7fff, __sign = unsigned(__h & 0x8000) << 16;
        if (__magnitude < 0x400) return float_from_bits(__sign | to_bits(__magnitude * 0x1p-24f));
        unsigned __rebias = __magnitude < infinity_bits ? 127 - 15 : 255 - 31;
        return float_from_bits(__sign | ((__magnitude << 13) + (__rebias << 23)));
    }
    static unsigned short __narrow(float __f) { return from_double(__f, Rounding::rn); }
#endif

    static float to_float(unsigned short __h) { return gpu_result(__widen(__h)); }
    static unsigned short from_float(float __f) { return __f != __f ? nan_bits : __narrow(__f); }
};

struct Bfloat16 : Format<8, 7> {
    static constexpr unsigned short one_bits = 0x3f80;

    static float to_float(unsigned short __h) { return float_from_bits(unsigned(__h) << 16); }
    static unsigned short from_float(float __f) {
        unsigned __bits = to_bits(__f);
        return __f != __f ? nan_bits : (__bits + 0x7fff + (__bits >> 16 & 1)) >> 16;
    }
};

template <class _Format> inline unsigned short round_result(double __d) {
    return __d != __d ? _Format::nan_bits : _Format::from_double(__d, Rounding::rn);
}

// a * b + c for 16-bit operands, whose product is exact in double. An inexact sum is rounded to odd, which
// keeps a second rounding, to 16 bits, from seeing a tie that was not there.
inline double multiply_add_to_odd(double __a, double __b, double __c) {
    double __product = __a * __b, __sum = __product + __c, __c_part = __sum - __product;
    double __error = (__product - (__sum - __c_part)) + (__c - __c_part);
    if (!(__error < 0 || __error > 0)) return __sum;
    return double_from_bits((to_bits(__sum) - ((__error < 0) != (__sum < 0))) | 1);
}

}  // namespace __kk::fp
