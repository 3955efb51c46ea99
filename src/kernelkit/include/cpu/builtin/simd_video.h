// Intrinsics that treat a word as four bytes or two halfwords, and the three-operand minima and maxima.
#pragma once

#include "min_max.h"
#include "vector_types.h"

namespace __kk::simd {

using s8 = signed char;
using u8 = unsigned char;
using s16 = short;
using u16 = unsigned short;

enum Operation {
    add, add_saturated, subtract, subtract_saturated, absolute, absolute_saturated, distance,
    average, halved_sum, smaller, larger, eq, ne, lt, le, gt, ge
};

// One lane's result, before it is cut to the lane's width. A true comparison is all ones.
inline int lane_result(Operation operation, int a, int b, int lowest, int highest) {
    switch (operation) {
        case add: return a + b;
        case add_saturated: return min(max(a + b, lowest), highest);
        case subtract: return a - b;
        case subtract_saturated: return min(max(a - b, lowest), highest);
        case absolute: return abs(a);
        case absolute_saturated: return min(abs(a), highest);
        case distance: return abs(a - b);
        case average: return (a + b + (a + b >= 0)) >> 1;  // halves round away from zero
        case halved_sum: return (a + b) >> 1;
        case smaller: return min(a, b);
        case larger: return max(a, b);
        case eq: return -(a == b);
        case ne: return -(a != b);
        case lt: return -(a < b);
        case le: return -(a <= b);
        case gt: return -(a > b);
        default: return -(a >= b);
    }
}

template <class Lane> [[gnu::always_inline]] inline unsigned lanewise(Operation op, unsigned a, unsigned b) {
    constexpr int width = 8 * sizeof(Lane), mask = (1 << width) - 1;
    constexpr int lowest = Lane(-1) < 0 ? -(1 << (width - 1)) : 0;
    unsigned result = 0;
    for (int at = 0; at < 32; at += width)
        result |= unsigned(lane_result(op, Lane(a >> at), Lane(b >> at), lowest, lowest + mask) & mask) << at;
    return result;
}

// Lane i of a times byte i of b, summed; the sum wraps.
template <class Lane, class Byte> inline unsigned dot(unsigned a, unsigned b, unsigned sum) {
    for (unsigned i = 0; i < 4 / sizeof(Lane); ++i) sum += Lane(a >> 8 * sizeof(Lane) * i) * Byte(b >> 8 * i);
    return sum;
}

template <class Vector> inline unsigned word(Vector v) { return __builtin_bit_cast(unsigned, v); }

}  // namespace __kk::simd

#define __KK_LANES(Lane, operation, a, b) __kk::simd::lanewise<__kk::simd::Lane>(__kk::simd::operation, a, b)
#define __KK_BINARY(name, sign, operation)                                                                   \
    inline unsigned name##2(unsigned a, unsigned b) { return __KK_LANES(sign##16, operation, a, b); }        \
    inline unsigned name##4(unsigned a, unsigned b) { return __KK_LANES(sign##8, operation, a, b); }
#define __KK_UNARY(name, operation, first, second)                                                           \
    inline unsigned name##2(unsigned a) { return __KK_LANES(s16, operation, first, second); }                \
    inline unsigned name##4(unsigned a) { return __KK_LANES(s8, operation, first, second); }
#define __KK_COMPARISON(name, sign, operation)                                                               \
    __KK_BINARY(__vcmp##name, sign, operation)                                                               \
    inline unsigned __vset##name##2(unsigned a, unsigned b) { return __vcmp##name##2(a, b) & 0x00010001; }   \
    inline unsigned __vset##name##4(unsigned a, unsigned b) { return __vcmp##name##4(a, b) & 0x01010101; }
#define __KK_FOR_SIGN(sign)                                                                                  \
    __KK_BINARY(__vadd##sign##s, sign, add_saturated)                                                        \
    __KK_BINARY(__vsub##sign##s, sign, subtract_saturated)                                                   \
    __KK_BINARY(__vabsdiff##sign, sign, distance)                                                            \
    __KK_BINARY(__vavg##sign, sign, average)                                                                 \
    __KK_BINARY(__vmin##sign, sign, smaller)                                                                 \
    __KK_BINARY(__vmax##sign, sign, larger)                                                                  \
    __KK_COMPARISON(lt##sign, sign, lt)                                                                      \
    __KK_COMPARISON(le##sign, sign, le)                                                                      \
    __KK_COMPARISON(gt##sign, sign, gt)                                                                      \
    __KK_COMPARISON(ge##sign, sign, ge)                                                                      \
    inline unsigned __vsad##sign##2(unsigned a, unsigned b) {                                                \
        return __dp2a_lo(__vabsdiff##sign##2(a, b), 0x0101u, 0u);                                            \
    }                                                                                                        \
    inline unsigned __vsad##sign##4(unsigned a, unsigned b) {                                                \
        return __dp4a(__vabsdiff##sign##4(a, b), 0x01010101u, 0u);                                           \
    }

#define __KK_DOT(name, T, Lane, Byte, Lanes, Bytes, shift)                                                   \
    inline T name(T a, T b, T sum) {                                                                         \
        return T(__kk::simd::dot<__kk::simd::Lane, __kk::simd::Byte>(a, b >> shift, sum));                   \
    }                                                                                                        \
    inline T name(Lanes a, Bytes b, T sum) {                                                                 \
        return name(T(__kk::simd::word(a)), T(__kk::simd::word(b)), sum);                                    \
    }

__KK_DOT(__dp4a, int, s8, s8, char4, char4, 0)
__KK_DOT(__dp4a, unsigned, u8, u8, uchar4, uchar4, 0)
__KK_DOT(__dp2a_lo, int, s16, s8, short2, char4, 0)
__KK_DOT(__dp2a_lo, unsigned, u16, u8, ushort2, uchar4, 0)
__KK_DOT(__dp2a_hi, int, s16, s8, short2, char4, 16)
__KK_DOT(__dp2a_hi, unsigned, u16, u8, ushort2, uchar4, 16)

__KK_BINARY(__vadd, u, add)
__KK_BINARY(__vsub, u, subtract)
__KK_BINARY(__vhaddu, u, halved_sum)
__KK_UNARY(__vabs, absolute, a, 0)
__KK_UNARY(__vabsss, absolute_saturated, a, 0)
__KK_UNARY(__vneg, subtract, 0, a)
__KK_UNARY(__vnegss, subtract_saturated, 0, a)
__KK_COMPARISON(eq, u, eq)
__KK_COMPARISON(ne, u, ne)
__KK_FOR_SIGN(s)
__KK_FOR_SIGN(u)

#define __KK_THREE_WAY(name, suffix, T, pick, add)                                                           \
    inline T __vi##name##3_##suffix(T a, T b, T c) { return pick(pick(a, b), c); }                           \
    inline T __viadd##name##_##suffix(T a, T b, T c) { return pick(T(add), c); }
#define __KK_RELU(name, suffix, T, pick, larger)                                                             \
    inline T __vi##name##_##suffix##_relu(T a, T b) { return larger(pick(a, b), 0); }                        \
    inline T __vi##name##3_##suffix##_relu(T a, T b, T c) {                                                  \
        return larger(__vi##name##3_##suffix(a, b, c), 0);                                                   \
    }                                                                                                        \
    inline T __viadd##name##_##suffix##_relu(T a, T b, T c) {                                                \
        return larger(__viadd##name##_##suffix(a, b, c), 0);                                                 \
    }
// The flags say whether the first operand was picked.
#define __KK_FLAGGED(name, sign, T)                                                                          \
    inline T __vib##name##_##sign##32(T a, T b, bool* first) {                                               \
        *first = name(a, b) == a;                                                                            \
        return name(a, b);                                                                                   \
    }                                                                                                        \
    inline unsigned __vib##name##_##sign##16x2(unsigned a, unsigned b, bool* high, bool* low) {              \
        unsigned picked = __v##name##sign##2(a, b);                                                          \
        *high = (picked ^ a) >> 16 == 0;                                                                     \
        *low = (picked ^ a) << 16 == 0;                                                                      \
        return picked;                                                                                       \
    }
#define __KK_EXTREMA(name)                                                                                   \
    __KK_THREE_WAY(name, s32, int, name, unsigned(a) + b)                                                    \
    __KK_THREE_WAY(name, u32, unsigned, name, a + b)                                                         \
    __KK_THREE_WAY(name, s16x2, unsigned, __v##name##s2, __vadd2(a, b))                                      \
    __KK_THREE_WAY(name, u16x2, unsigned, __v##name##u2, __vadd2(a, b))                                      \
    __KK_RELU(name, s32, int, name, max)                                                                     \
    __KK_RELU(name, s16x2, unsigned, __v##name##s2, __vmaxs2)                                                \
    __KK_FLAGGED(name, s, int)                                                                               \
    __KK_FLAGGED(name, u, unsigned)

__KK_EXTREMA(min)
__KK_EXTREMA(max)

#undef __KK_EXTREMA
#undef __KK_FLAGGED
#undef __KK_RELU
#undef __KK_THREE_WAY
#undef __KK_DOT
#undef __KK_FOR_SIGN
#undef __KK_COMPARISON
#undef __KK_UNARY
#undef __KK_BINARY
#undef __KK_LANES
