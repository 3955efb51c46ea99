// Tests of floating-point values, and functions of their results.
// Declares: all any isfinite isinf isnan isnormal isordered isunordered select signbit
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T> __KK_METAL_FUNCTION bool __is_normal(T x) {
    return ::isfinite(float(x)) && ::fabsf(x) >= (__same<T, half> ? 0x1p-14f : 0x1p-126f);
}

// Converting a half's NaN would lose its sign.
template <class T> __KK_METAL_FUNCTION bool __sign_bit(T x) {
    return __builtin_bit_cast(_If<sizeof(T) == 2, short, int>, x) < 0;
}

template <class T> __KK_METAL_FUNCTION constexpr int __count_true(T value) {
    if constexpr (__is_vector<T>) {
        int count = 0;
#pragma unroll
        for (int i = 0; i < __width<T>; ++i) count += bool(value[i]);
        return count;
    } else {
        return bool(value);
    }
}

}  // namespace __detail

#define __KK_METAL_TEST(name, count, ...)                                                                            \
    template <class... A> __KK_METAL_FUNCTION __detail::_With<__detail::_Real<count, A...>, bool> name(A... values) { \
        using T = __detail::_Real<count, A...>;                                                                      \
        return __detail::__apply<T, __detail::_With<T, bool>>([](auto... x) { return __VA_ARGS__; }, values...);     \
    }
__KK_METAL_TEST(isfinite, 1, ::isfinite(float(x)...))
__KK_METAL_TEST(isinf, 1, ::isinf(float(x)...))
__KK_METAL_TEST(isnan, 1, ::isnan(float(x)...))
__KK_METAL_TEST(isnormal, 1, __detail::__is_normal(x...))
__KK_METAL_TEST(isordered, 2, ((x == x) && ...))
__KK_METAL_TEST(isunordered, 2, ((x != x) || ...))
__KK_METAL_TEST(signbit, 1, __detail::__sign_bit(x...))
#undef __KK_METAL_TEST

template <class... A, class T = __detail::_Whole<1, A...>> __KK_METAL_FUNCTION constexpr bool all(A... value) {
    return __detail::__count_true(value...) == __detail::__width<T>;
}
template <class... A, class T = __detail::_Whole<1, A...>> __KK_METAL_FUNCTION constexpr bool any(A... value) {
    return __detail::__count_true(value...) != 0;
}

template <class A, class B, class Condition, class Chosen = __detail::_Common<A, B>,
          class T = __detail::_If<__detail::__is_vector<Condition>,
                                  __detail::_With<Condition, __detail::_Element<Chosen>>, Chosen>>
__KK_METAL_FUNCTION constexpr T select(A if_false, B if_true, Condition condition) {
    auto choose = [](auto a, auto b, bool c) { return c ? b : a; };
    if constexpr (!__detail::__is_vector<Condition>) return choose(T(if_false), T(if_true), condition);
    else return __detail::__map<T>(choose, T(if_false), T(if_true), condition);
}

}  // namespace __kk_metal::metal
