// Makes a function of scalars into one of any mix of scalars and vectors.
//
// Each library function is variadic, which makes it the least specialised: a user's overload wins over it.
// Where Metal has a plain function of floats there is an overload for that too, so that a user's template can call it.
#pragma once

#include "numbers.h"

namespace __kk_metal::metal::__detail {

// Defined with the vectors, without which it is never needed.
template <class Result, class Function, class... Operands>
__KK_METAL_FUNCTION constexpr Result __map(Function function, const Operands&... operands);

// The type that `count` arguments are converted to: any, a floating-point one, or one of integers.
template <int count, class... A> using _Any = _When<sizeof...(A) == count, _Common<A...>>;
template <class T> using _Floating = _When<!(__is_vector<T> && __has_integers<T>), _If<__has_integers<T>, float, T>>;
template <int count, class... A> using _Real = _Floating<_Any<count, A...>>;
template <int count, class... A> using _Whole = _When<__has_integers<_Any<count, A...>>, _Any<count, A...>>;

template <class Operand, class Result = Operand, class Function, class... Arguments>
__KK_METAL_FUNCTION constexpr Result __apply(Function function, Arguments... arguments) {
    if constexpr (__is_vector<Operand>) return __detail::__map<Result>(function, Operand(arguments)...);
    else return Result(function(Operand(arguments)...));
}

}  // namespace __kk_metal::metal::__detail

// `Operand` is _Any, _Real or _Whole. What follows it is the result for one element, `x`, of each argument.
#define __KK_METAL_ELEMENTWISE(name, count, Operand, ...)                                                            \
    template <class... A> __KK_METAL_FUNCTION constexpr __detail::Operand<count, A...> name(A... arguments) {        \
        return __detail::__apply<__detail::Operand<count, A...>>([](auto... x) { return __VA_ARGS__; }, arguments...); \
    }

#define __KK_METAL_FLOATS_1 float x
#define __KK_METAL_FLOATS_2 float x, float y
#define __KK_METAL_FLOATS_3 float x, float y, float z
#define __KK_METAL_OF_FLOATS(name, count, ...)                                                                       \
    template <class = void> __KK_METAL_FUNCTION float name(__KK_METAL_FLOATS_##count) { return __VA_ARGS__; }

// A function of x, y and z that is computed in float, and rounded once to a half or a bfloat.
#define __KK_METAL_THROUGH_FLOAT(name, count, ...)                                                                   \
    __KK_METAL_OF_FLOATS(name, count, __VA_ARGS__)                                                                   \
    __KK_METAL_ELEMENTWISE(name, count, _Real, name(float(x)...))

#define __KK_METAL_ALSO_IN(space, name) namespace space { using metal::name; }
#define __KK_METAL_EVERY_MODE(name) __KK_METAL_ALSO_IN(fast, name) __KK_METAL_ALSO_IN(precise, name)

#define __KK_METAL_MATH(name, count, ...)                                                                            \
    __KK_METAL_THROUGH_FLOAT(name, count, __VA_ARGS__) __KK_METAL_EVERY_MODE(name)
#define __KK_METAL_MATH_AND_FAST(name, count, accurate, quick)                                                       \
    __KK_METAL_THROUGH_FLOAT(name, count, accurate) __KK_METAL_ALSO_IN(precise, name)                                \
    namespace fast { __KK_METAL_THROUGH_FLOAT(name, count, quick) }
