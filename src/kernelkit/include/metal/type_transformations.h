// Types made from other types.
// Declares: remove_const remove_const_t remove_volatile remove_volatile_t remove_cv remove_cv_t remove_reference
// Declares: remove_reference_t remove_cvref remove_cvref_t remove_pointer remove_pointer_t remove_extent
// Declares: remove_extent_t remove_addrspace remove_addrspace_t add_const add_const_t add_volatile add_volatile_t
// Declares: add_cv add_cv_t add_pointer add_pointer_t add_lvalue_reference add_lvalue_reference_t
// Declares: add_rvalue_reference add_rvalue_reference_t decay decay_t common_type common_type_t underlying_type
// Declares: underlying_type_t make_signed make_signed_t make_unsigned make_unsigned_t make_scalar make_scalar_t
// Declares: make_vector make_vector_t
#pragma once

#include "numbers.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T> struct _Is { using type = T; };

template <class T, class Char, class Short, class Int, class Long>
using _OfSize = _With<T, _If<sizeof(_Element<T>) == 1, Char,
                             _If<sizeof(_Element<T>) == 2, Short, _If<sizeof(_Element<T>) == 4, Int, Long>>>>;

}  // namespace __detail

#define __KK_METAL_TRANSFORMATION(name, ...)                                                                         \
    template <class T> struct name { using type = __VA_ARGS__; };                                                    \
    template <class T> using name##_t = typename name<T>::type;

__KK_METAL_TRANSFORMATION(remove_const, T)
template <class T> struct remove_const<const T> : __detail::_Is<T> {};
__KK_METAL_TRANSFORMATION(remove_volatile, T)
template <class T> struct remove_volatile<volatile T> : __detail::_Is<T> {};
__KK_METAL_TRANSFORMATION(remove_cv, remove_const_t<remove_volatile_t<T>>)

__KK_METAL_TRANSFORMATION(remove_reference, T)
template <class T> struct remove_reference<T&> : __detail::_Is<T> {};
template <class T> struct remove_reference<T&&> : __detail::_Is<T> {};
__KK_METAL_TRANSFORMATION(remove_cvref, remove_cv_t<remove_reference_t<T>>)

__KK_METAL_TRANSFORMATION(remove_pointer, T)
template <class T> struct remove_pointer<T*> : __detail::_Is<T> {};
template <class T> struct remove_pointer<T* const> : __detail::_Is<T> {};
__KK_METAL_TRANSFORMATION(remove_extent, T)
template <class T> struct remove_extent<T[]> : __detail::_Is<T> {};
template <class T, size_t N> struct remove_extent<T[N]> : __detail::_Is<T> {};

// Translation has already erased the address spaces.
__KK_METAL_TRANSFORMATION(remove_addrspace, T)

__KK_METAL_TRANSFORMATION(add_const, const T)
__KK_METAL_TRANSFORMATION(add_volatile, volatile T)
__KK_METAL_TRANSFORMATION(add_cv, const volatile T)
__KK_METAL_TRANSFORMATION(add_pointer, remove_reference_t<T>*)
__KK_METAL_TRANSFORMATION(add_lvalue_reference, T&)
__KK_METAL_TRANSFORMATION(add_rvalue_reference, T&&)

__KK_METAL_TRANSFORMATION(decay, __detail::_If<__detail::__same<remove_extent_t<remove_reference_t<T>>,
                                                                remove_reference_t<T>>,
                                               remove_cvref_t<T>, remove_extent_t<remove_reference_t<T>>*>)
__KK_METAL_TRANSFORMATION(underlying_type, __underlying_type(T))
__KK_METAL_TRANSFORMATION(make_signed, __detail::_If<__detail::__has_integers<T>,
                                                     __detail::_OfSize<T, int8_t, short, int, long>, T>)
__KK_METAL_TRANSFORMATION(make_unsigned, __detail::_If<__detail::__has_integers<T>,
                                                       __detail::_OfSize<T, uchar, ushort, uint, ulong>, T>)
__KK_METAL_TRANSFORMATION(make_scalar, __detail::_Element<T>)

#undef __KK_METAL_TRANSFORMATION

template <class T, int N> struct make_vector : __detail::_Is<__detail::_If<N == 1, T, vec<T, N>>> {};
template <class T, int N> using make_vector_t = typename make_vector<T, N>::type;

template <class... Types> struct common_type : __detail::_Joined<decay_t<Types>...> {};
template <class T> struct common_type<T> : decay<T> {};
template <class T> struct common_type<T, T> : decay<T> {};
template <class... Types> using common_type_t = typename common_type<Types...>::type;

}  // namespace __kk_metal::metal
