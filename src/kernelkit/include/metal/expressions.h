// Helpers that give C++ the rules which Metal has for half and packed vectors, and clang's ranges of elements.
#pragma once

#include "core.h"

namespace __kk_metal {

template <class _Tp> struct _Plain { using type = _Tp; };
template <class _Tp> struct _Plain<const _Tp> : _Plain<_Tp> {};
template <class _Tp> struct _Plain<_Tp&> : _Plain<_Tp> {};
template <class _Tp> struct _Plain<_Tp&&> : _Plain<_Tp> {};

// Of two arms, the one of lower rank is converted. Arms that have no rank, or are both built in, stay as they are.
enum _Rank { _unranked, _integer, _narrow, _float, _pointer, _packed, _vector };
template <class _Tp> constexpr _Rank _rank = __is_class(_Tp) || __is_union(_Tp) ? _unranked : _integer;
template <class _Tp> constexpr _Rank _rank<_Tp*> = _pointer;
template <class _Tp, size_t _Count> constexpr _Rank _rank<_Tp[_Count]> = _unranked;
template <> constexpr _Rank _rank<decltype(nullptr)> = _unranked;
template <> constexpr _Rank _rank<metal::half> = _narrow;
template <> constexpr _Rank _rank<metal::bfloat> = _narrow;
template <> constexpr _Rank _rank<float> = _float;
template <class _Tp, int _Width> constexpr _Rank _rank<metal::packed_vec<_Tp, _Width>> = _packed;
template <class _Tp, int _Width> constexpr _Rank _rank<metal::vec<_Tp, _Width>> = _vector;

template <bool _Converts, class _Own, class _Other> struct _Arm { using type = _Own; };
template <class _Own, class _Other> struct _Arm<true, _Own, _Other> { using type = _Other; };

template <class _Opposite, class _Tp, class _Other = typename _Plain<_Opposite>::type,
          _Rank _Own = _rank<typename _Plain<_Tp>::type>, _Rank _Theirs = _rank<_Other>,
          bool _IsNull = _Own == _integer && _Theirs == _pointer,
          bool _Converts = (_Own == _integer && _Theirs == _narrow) || (_Own == _narrow && _Theirs == _float) ||
                           (_Own == _packed && _Theirs == _vector),
          class _Result = typename _Arm<_Converts || _IsNull, _Tp, _Other>::type>
__KK_METAL_FUNCTION constexpr _Result _arm(_Tp&& value) {
    if constexpr (_IsNull) return nullptr;
    else return static_cast<_Result>(static_cast<_Tp&&>(value));
}

template <class _Tp> constexpr bool _is_half = false;
template <> constexpr bool _is_half<metal::half> = true;
template <class _Tp> using _Promoted = typename _Arm<_is_half<typename _Plain<_Tp>::type>, _Tp&&, float>::type;

#define __KK_METAL_PROMOTE_HALF(name)                                                                \
    template <class... _Args, char (*)[(_is_half<typename _Plain<_Args>::type> || ...) ? 1 : -1] = nullptr> \
    __KK_METAL_FUNCTION constexpr auto name(_Args&&... __given)                                      \
        -> decltype(name(static_cast<_Promoted<_Args>>(__given)...)) {                               \
        return name(static_cast<_Promoted<_Args>>(__given)...);                                      \
    }

template <class _Array, class _Tp>
__KK_METAL_FUNCTION constexpr void _fill(_Array& elements, int first, int last, const _Tp& value) {
    _Pragma("unroll") for (int index = first; index <= last; ++index) elements[index] = value;
}

}  // namespace __kk_metal
