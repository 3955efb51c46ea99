// Reductions over a group. Values are combined in the GPU's order, so that floating-point results agree.
#pragma once

#include "scan.h"

namespace cooperative_groups {
namespace __details {

template <unsigned _Size, class _Tp, class _Op>
_Tp __reduce(const _Tile<_Size, true>& __tile, _Tp __value, _Op& __op) {
    for (unsigned __flip = _Size / 2; __flip; __flip /= 2) __value = __op(__value, __tile.shfl_xor(__value, __flip));
    return __value;
}

template <unsigned _Size, class _Tp, class _Op>
_Tp __reduce(const _Tile<_Size, false>& __tile, _Tp __value, _Op& __op) {
    const _Tp __total = __tile.__across_warps(__reduce(_Tile<32>(), __value, __op), 0,
                                              [](const _Tp* __totals) { return __totals[__lane() % (_Size / 32)]; });
    return __reduce(_Tile<_Size / 32>(), __total, __op);
}

template <class _Tp, class _Op>
_Tp __reduce(const coalesced_group& __group, _Tp __value, _Op& __op) {
    if (__group.size() == 32) return __reduce(_Tile<32>(), __value, __op);
    return __group.shfl(__scan(__group, __value, __op, false), __group.size() - 1);
}

}  // namespace __details

template <class _Group, class _Tp, class _Op>
auto reduce(const _Group& __group, _Tp __value, _Op __op) {
    return __details::__reduce(__group, static_cast<decltype(__op(__value, __value))>(__value), __op);
}

}  // namespace cooperative_groups
