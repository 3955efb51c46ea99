// Sorts types into integers, floats and vectors, and finds the type that mixed operands are converted to.
#pragma once

#include "core.h"

namespace __kk_metal::metal::__detail {

template <bool condition, class T = int> struct _Enable {};
template <class T> struct _Enable<true, T> { using type = T; };
template <bool condition, class T = int> using _When = typename _Enable<condition, T>::type;

template <bool condition, class Yes, class No> struct _Choose { using type = No; };
template <class Yes, class No> struct _Choose<true, Yes, No> { using type = Yes; };
template <bool condition, class Yes, class No> using _If = typename _Choose<condition, Yes, No>::type;

template <class A, class B> constexpr bool __same = false;
template <class T> constexpr bool __same<T, T> = true;

// Of two operands, the later kind decides the type. A narrow float is a half or a bfloat.
enum _Kind { _Other, _Integer, _Narrow, _Float, _Vector };

// `Value` is what the type is read as. Only vectors have a width above 1.
template <_Kind its_kind, class Its, class ItsElement = Its, int its_width = 1> struct _Described {
    static constexpr _Kind kind = its_kind;
    static constexpr int width = its_width;
    using Value = Its;
    using Element = ItsElement;
};

// Unscoped enumerations count as integers.
_Described<_Integer, int> __describe(long);
template <class T, bool = __is_class(T) || __is_union(T), class = void> struct _Builtin : _Described<_Other, T> {};
template <class T>
struct _Builtin<T, false, decltype(void(__detail::__describe(T())))>
    : _Described<_Integer, _If<__is_enum(T), int, T>> {};

template <class T> struct _Number : _Builtin<T> {};
template <class T> struct _Number<T&> : _Number<T> {};
template <class T> struct _Number<const T> : _Number<T> {};
template <class T> struct _Number<volatile T> : _Number<T> {};
template <class T> struct _Number<const volatile T> : _Number<T> {};
template <> struct _Number<float> : _Described<_Float, float> {};
template <> struct _Number<double> : _Described<_Float, float> {};
template <> struct _Number<half> : _Described<_Narrow, half> {};
template <> struct _Number<bfloat> : _Described<_Narrow, bfloat> {};
template <class T, int N> struct _Number<vec<T, N>> : _Described<_Vector, vec<T, N>, T, N> {};
template <class T, int N> struct _Number<packed_vec<T, N>> : _Described<_Vector, vec<T, N>, T, N> {};

template <class T> using _Value = typename _Number<T>::Value;
template <class T> using _Element = typename _Number<T>::Element;
template <class T> constexpr _Kind __kind = _Number<T>::kind;
template <class T> constexpr int __width = _Number<T>::width;
template <class T> constexpr bool __is_vector = __kind<T> == _Vector;
template <class T> constexpr bool __is_number = __kind<T> != _Other && __kind<T> != _Vector;
template <class T> constexpr bool __has_integers = __kind<_Element<T>> == _Integer;

// A type of T's shape with other elements.
template <class T, class Element> using _With = _If<__is_vector<T>, vec<Element, __width<T>>, Element>;

// Returns void where Metal converts neither operand.
template <class A, class B> auto __join() {
    constexpr _Kind a = __kind<A>, b = __kind<B>;
    using Higher = _Value<_If<(a > b), A, B>>;
    if constexpr (a == _Other || b == _Other) return;
    else if constexpr (__same<_Value<A>, _Value<B>>) return Higher();
    else if constexpr (a == _Integer && b == _Integer) return A() + B();
    else if constexpr (a == _Narrow && b == _Narrow) return float();
    else if constexpr (a != b && (!__has_integers<Higher> || __has_integers<_If<(a > b), B, A>>)) return Higher();
}

template <class... Operands> struct _Joined { using type = void; };
template <class A> struct _Joined<A> { using type = _If<__kind<A> == _Other, void, _Value<A>>; };
template <class A, class... Rest> struct _Joined<A, A, Rest...> : _Joined<A, Rest...> {};
template <class A, class B, class... Rest>
struct _Joined<A, B, Rest...> : _Joined<decltype(__join<A, B>()), Rest...> {};
template <class... Operands>
using _Common = _When<!__same<typename _Joined<Operands...>::type, void>, typename _Joined<Operands...>::type>;

template <class To, class From> __KK_METAL_FUNCTION constexpr To __convert(From value) {
#ifdef __KERNELKIT_CPU__
    // A GPU saturates, and makes 0 of a NaN.
    if constexpr (__kind<To> == _Integer && sizeof(To) >= 4 && __is_number<From> && __kind<From> != _Integer)
        if (!__builtin_is_constant_evaluated()) return ::__kk::fp::saturate_to<To>(float(value));
#endif
    return static_cast<To>(value);
}

}  // namespace __kk_metal::metal::__detail
