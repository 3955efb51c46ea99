// Floating-point values as bits: the NaNs that a GPU makes, and rounding to any binary format.
#pragma once

namespace __kk::fp {

using u64 = unsigned long long;

// Named after the suffixes of CUDA's intrinsics: to nearest even, toward zero, up, down.
enum class Rounding { rn, rz, ru, rd };

inline unsigned to_bits(float x) { return __builtin_bit_cast(unsigned, x); }
inline u64 to_bits(double x) { return __builtin_bit_cast(u64, x); }
inline float float_from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double double_from_bits(u64 bits) { return __builtin_bit_cast(double, bits); }

// A GPU has one single-precision NaN result, whatever the operands were.
inline float gpu_result(float result, float = 0, float = 0, float = 0) {
    return result != result ? float_from_bits(0x7fffffff) : result;
}

// In double precision it passes on an operand's NaN, made quiet, and has a negative NaN of its own.
// Of several NaNs it keeps one that depends on how its compiler ordered the operands.
inline double gpu_result(double result, double a, double b = 0, double c = 0) {
    if (result == result) return result;
    double source = a != a ? a : c != c ? c : b;
    return double_from_bits(source != source ? to_bits(source) | 1ull << 51 : 0xfff8ull << 48);
}

// Hides where values come from, so that the compiler neither fuses across them nor turns a division into
// a multiplication. Hiding a pair at once stops two divisions from sharing the reciprocal of one divisor.
#if defined(__x86_64__)
#define __KK_FLOAT_REGISTER "+x"
#elif defined(__aarch64__)
#define __KK_FLOAT_REGISTER "+w"
#else
#error "kernelkit's CPU back end needs x86-64 or arm64"
#endif

template <class T> inline T opaque(T x) {
    __asm__("" : __KK_FLOAT_REGISTER(x));
    return x;
}
template <class T> inline void hide_pair(T& a, T& b) {
    __asm__("" : __KK_FLOAT_REGISTER(a), __KK_FLOAT_REGISTER(b));
}
// As opaque, and also keeps its place among calls, such as those that change the rounding mode.
template <class T> inline T pinned(T x) {
    __asm__ __volatile__("" : __KK_FLOAT_REGISTER(x) : : "memory");
    return x;
}

#undef __KK_FLOAT_REGISTER

// An IEEE-style format. Its functions return the encoding.
template <int exponent_bits, int fraction_bits> struct Format {
    static constexpr int bias = (1 << (exponent_bits - 1)) - 1;
    static constexpr u64 sign_bit = 1ull << (exponent_bits + fraction_bits);
    static constexpr u64 infinity_bits = sign_bit - (1ull << fraction_bits);
    static constexpr u64 nan_bits = sign_bit - 1;

    // Rounds significand * 2^exponent, with no upper limit on the result's exponent field.
    static u64 round_magnitude(u64 significand, int exponent, bool nearest, bool away) {
        if (significand == 0) return 0;
        int zeros = __builtin_clzll(significand);
        significand <<= zeros;
        int field = exponent + 63 - zeros + bias;
        int dropped = 63 - fraction_bits + (field < 1 ? 1 - field : 0);
        u64 kept = dropped < 64 ? significand >> dropped : 0;
        u64 rest = dropped <= 64 ? significand << (64 - dropped) : 1;
        bool up = nearest ? rest > (1ull << 63) - (kept & 1) : away && rest != 0;
        // The leading one of `kept`, and any carry out of it, add to the exponent field.
        return (u64(field < 1 ? 0 : field - 1) << fraction_bits) + kept + up;
    }

    static u64 encode(bool negative, u64 significand, int exponent, Rounding mode) {
        bool nearest = mode == Rounding::rn, away = mode == (negative ? Rounding::rd : Rounding::ru);
        u64 magnitude = round_magnitude(significand, exponent, nearest, away);
        u64 limit = nearest || away ? infinity_bits : infinity_bits - 1;
        return (negative ? sign_bit : 0) | (magnitude < limit ? magnitude : limit);
    }

    template <class Integer> static u64 from_integer(Integer x, Rounding mode) {
        return encode(x < 0, x < 0 ? 0 - u64(x) : u64(x), 0, mode);
    }

    // A NaN keeps its sign and the top of its payload, and becomes quiet.
    static u64 from_double(double x, Rounding mode) {
        u64 bits = to_bits(x), fraction = bits & ((1ull << 52) - 1);
        bool negative = bits >> 63;
        int field = bits >> 52 & 0x7ff;
        if (field == 0x7ff) {
            u64 payload = fraction ? (fraction | 1ull << 51) >> (52 - fraction_bits) : 0;
            return (negative ? sign_bit : 0) | infinity_bits | payload;
        }
        return field ? encode(negative, fraction | 1ull << 52, field - 1075, mode)
                     : encode(negative, fraction, -1074, mode);
    }
};

}  // namespace __kk::fp
