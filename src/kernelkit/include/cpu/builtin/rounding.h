// Arithmetic with a stated rounding mode. None of it is ever fused or reordered.
#pragma once

#include "float_format.h"

namespace __kk::fp {

extern "C" int fesetround(int) noexcept;

enum class Operation { add, subtract, multiply, divide, square_root, multiply_add };

inline float square_root(float x) { return __builtin_sqrtf(x); }
inline double square_root(double x) { return __builtin_sqrt(x); }
inline float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }

template <Operation operation, class T> inline T evaluate(T a, T b, T c) {
    hide_pair(a, b);
    if constexpr (operation == Operation::add) return opaque(a + b);
    if constexpr (operation == Operation::subtract) return opaque(a - b);
    if constexpr (operation == Operation::multiply) return opaque(a * b);
    if constexpr (operation == Operation::divide) return opaque(a / b);
    if constexpr (operation == Operation::square_root) return opaque(square_root(a));
    if constexpr (operation == Operation::multiply_add) return opaque(multiply_add(a, b, opaque(c)));
}

// The values of FE_TOWARDZERO, FE_UPWARD and FE_DOWNWARD, which are the control register's own bits.
constexpr int fenv_mode(Rounding mode) {
#if defined(__x86_64__)
    return mode == Rounding::rz ? 0xc00 : mode == Rounding::ru ? 0x800 : 0x400;
#else
    return mode == Rounding::rz ? 0xc00000 : mode == Rounding::ru ? 0x400000 : 0x800000;
#endif
}

// Out of line, so that none of the caller's arithmetic can be scheduled between the two changes of mode.
template <Operation operation, class T> [[gnu::noinline]] T evaluate_directed(Rounding mode, T a, T b, T c) {
    fesetround(fenv_mode(mode));
    T result = pinned(evaluate<operation>(pinned(a), pinned(b), pinned(c)));
    fesetround(0);
    return result;
}

template <Operation operation, class T> inline T rounded(Rounding mode, T a, T b = 0, T c = 0) {
    T result = mode == Rounding::rn ? evaluate<operation>(a, b, c)
                                    : evaluate_directed<operation>(mode, a, b, c);
    return gpu_result(result, a, b, c);
}

}  // namespace __kk::fp

#define __KK_ROUNDED(name, mode, T, parameters, operation, ...)                                              \
    inline T name##_##mode parameters {                                                                      \
        return __kk::fp::rounded<__kk::fp::Operation::operation, T>(__kk::fp::Rounding::mode, __VA_ARGS__);  \
    }
#define __KK_EVERY_MODE(name, ...)                                                                           \
    __KK_ROUNDED(name, rn, __VA_ARGS__)                                                                      \
    __KK_ROUNDED(name, rz, __VA_ARGS__)                                                                      \
    __KK_ROUNDED(name, ru, __VA_ARGS__)                                                                      \
    __KK_ROUNDED(name, rd, __VA_ARGS__)

__KK_EVERY_MODE(__fadd, float, (float a, float b), add, a, b)
__KK_EVERY_MODE(__fsub, float, (float a, float b), subtract, a, b)
__KK_EVERY_MODE(__fmul, float, (float a, float b), multiply, a, b)
__KK_EVERY_MODE(__fdiv, float, (float a, float b), divide, a, b)
__KK_EVERY_MODE(__frcp, float, (float a), divide, 1, a)
__KK_EVERY_MODE(__fsqrt, float, (float a), square_root, a)
__KK_EVERY_MODE(__fmaf, float, (float a, float b, float c), multiply_add, a, b, c)
__KK_EVERY_MODE(__fmaf_ieee, float, (float a, float b, float c), multiply_add, a, b, c)
__KK_EVERY_MODE(__dadd, double, (double a, double b), add, a, b)
__KK_EVERY_MODE(__dsub, double, (double a, double b), subtract, a, b)
__KK_EVERY_MODE(__dmul, double, (double a, double b), multiply, a, b)
__KK_EVERY_MODE(__ddiv, double, (double a, double b), divide, a, b)
__KK_EVERY_MODE(__drcp, double, (double a), divide, 1, a)
__KK_EVERY_MODE(__dsqrt, double, (double a), square_root, a)
__KK_EVERY_MODE(__fma, double, (double a, double b, double c), multiply_add, a, b, c)
#undef __KK_EVERY_MODE
#undef __KK_ROUNDED

// No float's reciprocal root lies close enough to a tie for the two roundings in double to matter.
inline float __frsqrt_rn(float a) { return __kk::fp::gpu_result(float(__drcp_rn(__dsqrt_rn(a)))); }
