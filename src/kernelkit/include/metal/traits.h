// Questions about types.
// Declares: enable_if enable_if_t conditional conditional_t integral_constant bool_constant true_type false_type
// Declares: void_t declval is_void is_void_v is_null_pointer is_null_pointer_v is_integral is_integral_v
// Declares: is_floating_point is_floating_point_v is_arithmetic is_arithmetic_v is_signed is_signed_v is_unsigned
// Declares: is_unsigned_v is_const is_const_v is_volatile is_volatile_v is_pointer is_pointer_v is_reference
// Declares: is_reference_v is_lvalue_reference is_lvalue_reference_v is_rvalue_reference is_rvalue_reference_v
// Declares: is_array is_array_v is_enum is_enum_v is_class is_class_v is_union is_union_v is_fundamental
// Declares: is_fundamental_v is_compound is_compound_v is_scalar is_scalar_v is_vector is_vector_v is_packed_vector
// Declares: is_packed_vector_v is_trivially_copyable is_trivially_copyable_v is_same is_same_v is_base_of
// Declares: is_base_of_v is_convertible is_convertible_v is_constructible is_constructible_v is_assignable
// Declares: is_assignable_v conjunction conjunction_v disjunction disjunction_v negation negation_v vec_elements
// Declares: vec_elements_v extent extent_v rank rank_v alignment_of alignment_of_v __is_valid_simdgroup_type
#pragma once

#include "numbers.h"

namespace __kk_metal::metal {

template <class T, T constant> struct integral_constant {
    static constexpr T value = constant;
    using value_type = T;
    using type = integral_constant;
    constexpr operator T() const { return constant; }
    constexpr T operator()() const { return constant; }
};
template <bool constant> using bool_constant = integral_constant<bool, constant>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <bool condition, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool condition, class T = void> using enable_if_t = typename enable_if<condition, T>::type;

template <bool condition, class Yes, class No> struct conditional : __detail::_Choose<condition, Yes, No> {};
template <bool condition, class Yes, class No> using conditional_t = __detail::_If<condition, Yes, No>;

template <class T> T&& declval();

// Some projects declare metal::void_t themselves, and theirs then hides this one.
namespace __replaceable {
template <class...> using void_t = void;
}
using namespace __replaceable;

namespace __detail {

template <class T> struct _Unqualified { using type = T; };
template <class T> struct _Unqualified<const T> { using type = T; };
template <class T> struct _Unqualified<volatile T> { using type = T; };
template <class T> struct _Unqualified<const volatile T> { using type = T; };
template <class T> using _Bare = typename _Unqualified<T>::type;

enum _Form { _Plain, _Pointer, _Lvalue, _Rvalue, _Array, _Packed };
template <class T> constexpr _Form __form = _Plain;
template <class T> constexpr _Form __form<T*> = _Pointer;
template <class T> constexpr _Form __form<T&> = _Lvalue;
template <class T> constexpr _Form __form<T&&> = _Rvalue;
template <class T> constexpr _Form __form<T[]> = _Array;
template <class T, size_t N> constexpr _Form __form<T[N]> = _Array;
template <class T, int N> constexpr _Form __form<packed_vec<T, N>> = _Packed;

// Unlike __kind, this does not look through references and enumerations.
template <class T>
constexpr _Kind __own_kind = __form<T> == _Lvalue || __is_enum(T) ? _Other : __kind<T>;

// A vector is integral, floating-point, signed or unsigned as its elements are.
template <class T> constexpr _Kind __element_kind = __own_kind<T> == _Vector ? __kind<_Element<T>> : __own_kind<T>;

template <class T, bool = __element_kind<T> == _Integer> constexpr bool __wraps = false;
template <class T> constexpr bool __wraps<T, true> = _Element<T>(-1) > _Element<T>(0);

template <class T> void __receive(T);
template <class From, class To, class = void> constexpr bool __converts = __same<From, void> && __same<To, void>;
template <class From, class To>
constexpr bool __converts<From, To, decltype(__detail::__receive<To>(metal::declval<From>()))> = true;

// Our bfloat accepts a float without a cast, and Metal's does not.
template <class From, class To>
constexpr bool __converts_in_metal = __converts<From, To> && !(__same<_Bare<To>, bfloat> && __kind<From> == _Float);

template <class T, uint dimension> constexpr size_t __extent = 0;
template <class T, size_t N, uint dimension>
constexpr size_t __extent<T[N], dimension> = dimension == 0 ? N : __extent<T, dimension - 1>;
template <class T> constexpr size_t __rank = 0;
template <class T, size_t N> constexpr size_t __rank<T[N]> = 1 + __rank<T>;

}  // namespace __detail

// The value comes from the class, so that it follows a project's specialisations.
#define __KK_METAL_TRAIT(name, Value, ...)                                                                           \
    template <class T> struct name : integral_constant<Value, (__VA_ARGS__)> {};                                     \
    template <class T> constexpr Value name##_v = name<T>::value;
#define __KK_METAL_RELATION(name, ...)                                                                               \
    template <class A, class B> struct name : bool_constant<(__VA_ARGS__)> {};                                       \
    template <class A, class B> constexpr bool name##_v = name<A, B>::value;

__KK_METAL_TRAIT(is_void, bool, __detail::__same<__detail::_Bare<T>, void>)
__KK_METAL_TRAIT(is_null_pointer, bool, __detail::__same<__detail::_Bare<T>, decltype(nullptr)>)
__KK_METAL_TRAIT(is_integral, bool, __detail::__element_kind<T> == __detail::_Integer)
__KK_METAL_TRAIT(is_floating_point, bool,
                 __detail::__element_kind<T> == __detail::_Float || __detail::__element_kind<T> == __detail::_Narrow)
__KK_METAL_TRAIT(is_arithmetic, bool, is_integral_v<T> || is_floating_point_v<T>)
__KK_METAL_TRAIT(is_signed, bool, is_arithmetic_v<T> && !__detail::__wraps<T>)
__KK_METAL_TRAIT(is_unsigned, bool, __detail::__wraps<T>)
__KK_METAL_TRAIT(is_pointer, bool, __detail::__form<__detail::_Bare<T>> == __detail::_Pointer)
__KK_METAL_TRAIT(is_lvalue_reference, bool, __detail::__form<T> == __detail::_Lvalue)
__KK_METAL_TRAIT(is_rvalue_reference, bool, __detail::__form<T> == __detail::_Rvalue)
__KK_METAL_TRAIT(is_reference, bool, is_lvalue_reference_v<T> || is_rvalue_reference_v<T>)
__KK_METAL_TRAIT(is_const, bool, __detail::__same<T, const T> && !is_reference_v<T>)
__KK_METAL_TRAIT(is_volatile, bool, __detail::__same<T, volatile T> && !is_reference_v<T>)
__KK_METAL_TRAIT(is_array, bool, __detail::__form<T> == __detail::_Array)
__KK_METAL_TRAIT(is_enum, bool, __is_enum(T))
__KK_METAL_TRAIT(is_class, bool, __is_class(T) && __detail::__kind<T> == __detail::_Other)
__KK_METAL_TRAIT(is_union, bool, __is_union(T))
__KK_METAL_TRAIT(is_fundamental, bool, is_arithmetic_v<T> || is_void_v<T> || is_null_pointer_v<T>)
__KK_METAL_TRAIT(is_compound, bool, !is_fundamental_v<T>)
__KK_METAL_TRAIT(is_vector, bool, __detail::__own_kind<T> == __detail::_Vector)
__KK_METAL_TRAIT(is_scalar, bool,
                 (is_arithmetic_v<T> && !is_vector_v<T>) || is_enum_v<T> || is_pointer_v<T> || is_null_pointer_v<T>)
__KK_METAL_TRAIT(is_packed_vector, bool, __detail::__form<__detail::_Bare<T>> == __detail::_Packed)
__KK_METAL_TRAIT(is_trivially_copyable, bool, __is_trivially_copyable(T))
__KK_METAL_TRAIT(negation, bool, !bool(T::value))
__KK_METAL_TRAIT(vec_elements, int, __detail::__width<T>)
__KK_METAL_TRAIT(rank, size_t, __detail::__rank<T>)
__KK_METAL_TRAIT(alignment_of, size_t, alignof(T))

__KK_METAL_RELATION(is_same, __detail::__same<A, B>)
__KK_METAL_RELATION(is_base_of, __is_base_of(A, B))
__KK_METAL_RELATION(is_convertible, __detail::__converts_in_metal<A, B>)
__KK_METAL_RELATION(is_assignable, __is_assignable(A, B))

#undef __KK_METAL_RELATION
#undef __KK_METAL_TRAIT

// Apple's own test of what the SIMD functions take, which projects use too.
template <class T, class Element = __detail::_Element<T>>
struct __is_valid_simdgroup_type : bool_constant<is_arithmetic_v<T> && (sizeof(Element) <= 4) &&
                                                 !is_same_v<Element, bool> && !is_same_v<Element, bfloat>> {};

template <class T, class... Arguments> struct is_constructible : bool_constant<__is_constructible(T, Arguments...)> {};
template <class T, class... Arguments> constexpr bool is_constructible_v = is_constructible<T, Arguments...>::value;

template <class T, uint dimension = 0> struct extent : integral_constant<size_t, __detail::__extent<T, dimension>> {};
template <class T, uint dimension = 0> constexpr size_t extent_v = extent<T, dimension>::value;

template <class...> struct conjunction : true_type {};
template <class First, class... Rest>
struct conjunction<First, Rest...> : conditional_t<sizeof...(Rest) && First::value, conjunction<Rest...>, First> {};
template <class... Traits> constexpr bool conjunction_v = conjunction<Traits...>::value;

template <class...> struct disjunction : false_type {};
template <class First, class... Rest>
struct disjunction<First, Rest...> : conditional_t<sizeof...(Rest) && !First::value, disjunction<Rest...>, First> {};
template <class... Traits> constexpr bool disjunction_v = disjunction<Traits...>::value;

}  // namespace __kk_metal::metal
