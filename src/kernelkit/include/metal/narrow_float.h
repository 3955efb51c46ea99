// What half and bfloat have in common: their members and their operators.
#pragma once

#include "numbers.h"

namespace __kk_metal::metal {
namespace __detail {

// Each has `widen`, `narrow`, `fma`, `compute<'+'>` and so on, on encodings. Every NaN result is 0x7fff.
template <class T> struct _Format;

struct _Encoded {};

// The type of an operation on two narrow floats, or on one and an integer. With a float, the built-in one applies.
template <class A, class B>
using _NarrowResult = _When<(__kind<A> == _Narrow && (__same<A, B> || __kind<B> == _Integer)) ||
                                (__kind<A> == _Integer && __kind<B> == _Narrow),
                            _If<__kind<A> == _Narrow, A, B>>;

// A float has more than twice the digits of either format, so rounding twice gives what rounding once does.
template <char operation> __KK_METAL_FUNCTION constexpr float __in_float(float a, float b) {
    return operation == '+' ? a + b : operation == '-' ? a - b : operation == '*' ? a * b : a / b;
}

template <char operation, class T> __KK_METAL_FUNCTION constexpr T __compute(T a, T b) {
    if constexpr (_Format<T>::has_arithmetic && operation != '/')
        if (!__builtin_is_constant_evaluated())
            return T(_Encoded(), _Format<T>::template compute<operation>(a.__bits, b.__bits));
    return T(__in_float<operation>(a, b));
}

}  // namespace __detail

// The constructors are templates so that a class with conversions of its own meets no ambiguity.
#define __KK_METAL_NARROW_FLOAT(Self)                                                                                \
    struct Self {                                                                                                    \
        ushort __bits;                                                                                               \
                                                                                                                     \
        Self() = default;                                                                                            \
        __KK_METAL_FUNCTION constexpr Self(__detail::_Encoded, ushort bits) : __bits(bits) {}                        \
        template <class T, __detail::_When<__detail::__is_number<T> && !__is_class(T)> = 0>                          \
        __KK_METAL_FUNCTION constexpr Self(T value) : __bits(__detail::_Format<Self>::narrow(value)) {}              \
        template <class T, __detail::_When<__is_class(__detail::_Value<T>) &&                                        \
                                           !__detail::__same<__detail::_Value<T>, Self>> = 0,                        \
                  class = decltype(static_cast<float>(*(__detail::_Value<T>*)0))>                                    \
        __KK_METAL_FUNCTION explicit constexpr Self(T&& value) : Self(static_cast<float>(value)) {}                  \
        template <class = void> __KK_METAL_FUNCTION Self(const volatile Self& other) : __bits(other.__bits) {}       \
        template <class = void> __KK_METAL_FUNCTION void operator=(Self other) volatile { __bits = other.__bits; }   \
                                                                                                                     \
        __KK_METAL_FUNCTION constexpr operator float() const { return __detail::_Format<Self>::widen(__bits); }      \
        __KK_METAL_FUNCTION operator float() const volatile { return __detail::_Format<Self>::widen(__bits); }       \
        template <class T, __detail::_When<__detail::__kind<T> == __detail::_Integer> = 0>                           \
        __KK_METAL_FUNCTION explicit constexpr operator T() const { return __detail::__convert<T>(float(*this)); }   \
    }

#define __KK_METAL_ARITHMETIC(op, assign)                                                                            \
    template <class A, class B> __KK_METAL_FUNCTION constexpr __detail::_NarrowResult<A, B> operator op(A a, B b) {  \
        return __detail::__compute<#op[0], __detail::_NarrowResult<A, B>>(a, b);                                     \
    }                                                                                                                \
    template <class A, class B>                                                                                      \
    __KK_METAL_FUNCTION constexpr __detail::_When<                                                                   \
        (__detail::__kind<A> == __detail::_Narrow && !__detail::__is_vector<B>) ||                                   \
            (__detail::__kind<A> == __detail::_Integer && __detail::__kind<B> == __detail::_Narrow), A&>             \
    operator assign(A& a, B b) {                                                                                     \
        a = __detail::_Value<A>(a op b);                                                                             \
        return a;                                                                                                    \
    }
__KK_METAL_ARITHMETIC(+, +=)
__KK_METAL_ARITHMETIC(-, -=)
__KK_METAL_ARITHMETIC(*, *=)
__KK_METAL_ARITHMETIC(/, /=)
#undef __KK_METAL_ARITHMETIC

#define __KK_METAL_COMPARISON(op)                                                                                    \
    template <class A, class B, class T = __detail::_NarrowResult<A, B>>                                             \
    __KK_METAL_FUNCTION constexpr bool operator op(A a, B b) { return float(T(a)) op float(T(b)); }
__KK_METAL_COMPARISON(==)
__KK_METAL_COMPARISON(!=)
__KK_METAL_COMPARISON(<)
__KK_METAL_COMPARISON(<=)
__KK_METAL_COMPARISON(>)
__KK_METAL_COMPARISON(>=)
#undef __KK_METAL_COMPARISON

template <class T> __KK_METAL_FUNCTION constexpr __detail::_NarrowResult<T, T> operator+(T a) { return a; }
template <class T> __KK_METAL_FUNCTION constexpr __detail::_NarrowResult<T, T> operator-(T a) {
    return T(__detail::_Encoded(), a.__bits ^ 0x8000);
}

#define __KK_METAL_STEP(op, assign)                                                                                  \
    template <class T, __detail::_When<__detail::__kind<T> == __detail::_Narrow> = 0>                                \
    __KK_METAL_FUNCTION constexpr T& operator op(T& a) { return a assign 1; }                                        \
    template <class T, __detail::_When<__detail::__kind<T> == __detail::_Narrow> = 0>                                \
    __KK_METAL_FUNCTION constexpr __detail::_Value<T> operator op(T& a, int) {                                       \
        __detail::_Value<T> before = a;                                                                              \
        a assign 1;                                                                                                  \
        return before;                                                                                               \
    }
__KK_METAL_STEP(++, +=)
__KK_METAL_STEP(--, -=)
#undef __KK_METAL_STEP

}  // namespace __kk_metal::metal

// The instructions of a format, on one value and on two at once. With no rounding named, they may be fused.
#define __KK_METAL_ONE(instruction) asm(instruction " %0, %1, %2;" : "=h"(a) : "h"(a), "h"(b))
#define __KK_METAL_TWO(instruction)                                                                                  \
    asm("{.reg .b32 a, b; mov.b32 a, {%0, %1}; mov.b32 b, {%2, %3}; " instruction "x2 a, a, b; mov.b32 {%0, %1}, a;}" \
        : "+h"(a0), "+h"(a1) : "h"(b0), "h"(b1))
#define __KK_METAL_INSTRUCTIONS(type)                                                                                \
    static constexpr bool has_arithmetic = true;                                                                     \
    template <char operation> static __KK_METAL_FUNCTION ushort compute(ushort a, ushort b) {                        \
        if constexpr (operation == '+') __KK_METAL_ONE("add." type);                                                 \
        else if constexpr (operation == '-') __KK_METAL_ONE("sub." type);                                            \
        else __KK_METAL_ONE("mul." type);                                                                            \
        return a;                                                                                                    \
    }                                                                                                                \
    template <char operation> static __KK_METAL_FUNCTION void update(ushort& a0, ushort& a1, ushort b0, ushort b1) { \
        if constexpr (operation == '+') __KK_METAL_TWO("add." type);                                                 \
        else if constexpr (operation == '-') __KK_METAL_TWO("sub." type);                                            \
        else __KK_METAL_TWO("mul." type);                                                                            \
    }
