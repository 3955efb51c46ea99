// The operators of vectors. A scalar operand is converted to the element type, and small integers are not promoted.
#pragma once

#include "components.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T> struct _Format;

template <bool has_vector, class A, class B> struct _VectorOperands {};
template <class A, class B> struct _VectorOperands<true, A, B> : _Joined<A, B> {};
template <class A, class B, class Result = typename _VectorOperands<__is_vector<A> || __is_vector<B>, A, B>::type>
using _VectorResult = _When<__is_vector<Result>, Result>;

// The operands of a shift need not have one element type.
template <class A, class B>
using _ShiftResult = _When<(__is_vector<A> || __is_vector<B>) && __has_integers<A> && __has_integers<B>,
                           _If<__is_vector<A>, _Value<A>, _With<B, _Value<A>>>>;

template <char operation, class V> __KK_METAL_FUNCTION V __in_pairs(V a, V b) {
    using Format = _Format<_Element<V>>;
#pragma unroll
    for (int i = 0; i < __width<V>; i += 2)
        Format::template update<operation>(a[i].__bits, a[i + 1].__bits, b[i].__bits, b[i + 1].__bits);
    return a;
}

template <char operation, class V, class Function>
__KK_METAL_FUNCTION constexpr V __combine(Function function, V a, V b) {
    if constexpr (__kind<_Element<V>> == _Narrow && __width<V> % 2 == 0 && operation != '/')
        if constexpr (_Format<_Element<V>>::has_arithmetic)
            if (!__builtin_is_constant_evaluated()) return __in_pairs<operation>(a, b);
    return __map<V>(function, a, b);
}

}  // namespace __detail

#define __KK_METAL_ASSIGNMENT(op, assign)                                                                            \
    template <class A, class B, __detail::_When<__detail::__is_vector<A>> = 0>                                       \
    __KK_METAL_FUNCTION constexpr A&& operator assign(A&& a, B b) {                                                  \
        a = a op b;                                                                                                  \
        return static_cast<A&&>(a);                                                                                  \
    }

#define __KK_METAL_ARITHMETIC(op, assign)                                                                            \
    template <class A, class B, class V = __detail::_VectorResult<A, B>>                                             \
    __KK_METAL_FUNCTION constexpr V operator op(A a, B b) {                                                          \
        return __detail::__combine<#op[0], V>([](auto x, auto y) { return x op y; }, a, b);                          \
    }                                                                                                                \
    __KK_METAL_ASSIGNMENT(op, assign)
__KK_METAL_ARITHMETIC(+, +=)
__KK_METAL_ARITHMETIC(-, -=)
__KK_METAL_ARITHMETIC(*, *=)
__KK_METAL_ARITHMETIC(/, /=)
#undef __KK_METAL_ARITHMETIC

#define __KK_METAL_ON_INTEGERS(op, assign)                                                                           \
    template <class A, class B, class V = __detail::_VectorResult<A, B>>                                             \
    __KK_METAL_FUNCTION constexpr __detail::_When<__detail::__has_integers<V>, V> operator op(A a, B b) {            \
        return __detail::__map<V>([](auto x, auto y) { return x op y; }, V(a), V(b));                                \
    }                                                                                                                \
    __KK_METAL_ASSIGNMENT(op, assign)
__KK_METAL_ON_INTEGERS(%, %=)
__KK_METAL_ON_INTEGERS(&, &=)
__KK_METAL_ON_INTEGERS(|, |=)
__KK_METAL_ON_INTEGERS(^, ^=)
#undef __KK_METAL_ON_INTEGERS

// The count is taken modulo the element's width.
#define __KK_METAL_SHIFT(op, assign)                                                                                 \
    template <class A, class B, class V = __detail::_ShiftResult<A, B>>                                              \
    __KK_METAL_FUNCTION constexpr V operator op(A a, B b) {                                                          \
        return __detail::__map<V>([](auto x, auto y) { return x op (y & (8 * sizeof x - 1)); }, V(a), V(b));         \
    }                                                                                                                \
    __KK_METAL_ASSIGNMENT(op, assign)
__KK_METAL_SHIFT(<<, <<=)
__KK_METAL_SHIFT(>>, >>=)
#undef __KK_METAL_SHIFT
#undef __KK_METAL_ASSIGNMENT

#define __KK_METAL_TEST(op)                                                                                          \
    template <class A, class B, class V = __detail::_VectorResult<A, B>>                                             \
    __KK_METAL_FUNCTION constexpr __detail::_With<V, bool> operator op(A a, B b) {                                   \
        return __detail::__map<__detail::_With<V, bool>>([](auto x, auto y) { return x op y; }, V(a), V(b));         \
    }
__KK_METAL_TEST(==)
__KK_METAL_TEST(!=)
__KK_METAL_TEST(<)
__KK_METAL_TEST(<=)
__KK_METAL_TEST(>)
__KK_METAL_TEST(>=)
__KK_METAL_TEST(&&)
__KK_METAL_TEST(||)
#undef __KK_METAL_TEST

template <class A, class V = __detail::_VectorResult<A, A>> __KK_METAL_FUNCTION constexpr V operator+(A a) { return a; }
template <class A, class V = __detail::_VectorResult<A, A>> __KK_METAL_FUNCTION constexpr V operator-(A a) {
    return __detail::__map<V>([](auto x) { return -x; }, a);
}
template <class A, class V = __detail::_VectorResult<A, A>>
__KK_METAL_FUNCTION constexpr __detail::_When<__detail::__has_integers<V>, V> operator~(A a) {
    return a ^ -1;
}
template <class A, class V = __detail::_VectorResult<A, A>>
__KK_METAL_FUNCTION constexpr __detail::_With<V, bool> operator!(A a) {
    return a == 0;
}

#define __KK_METAL_STEP(op, assign)                                                                                  \
    template <class A, __detail::_When<__detail::__is_vector<A>> = 0>                                                \
    __KK_METAL_FUNCTION constexpr A&& operator op(A&& a) { return static_cast<A&&>(a) assign 1; }                    \
    template <class A, __detail::_When<__detail::__is_vector<A>> = 0>                                                \
    __KK_METAL_FUNCTION constexpr __detail::_Value<A> operator op(A&& a, int) {                                      \
        __detail::_Value<A> before = a;                                                                              \
        a assign 1;                                                                                                  \
        return before;                                                                                               \
    }
__KK_METAL_STEP(++, +=)
__KK_METAL_STEP(--, -=)
#undef __KK_METAL_STEP

}  // namespace __kk_metal::metal
