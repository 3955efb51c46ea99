// Scans over a group. Values are combined in the GPU's order, so that floating-point results agree.
#pragma once

#include "../cooperative_groups.h"
#include "operators.h"

namespace cooperative_groups {
namespace __details {

template <class _Group, class _Tp, class _Op>
_Tp __scan(const _Collectives<_Group>& __lanes, _Tp __value, _Op& __op, bool __exclusive) {
    const _Group& __group = static_cast<const _Group&>(__lanes);
    for (unsigned __step = 1; __step < __group.num_threads(); __step *= 2) {
        const _Tp __earlier = __group.shfl_up(__value, __step);
        if (__step <= __group.thread_rank()) __value = __op(__value, __earlier);
    }
    if (!__exclusive) return __value;
    __value = __group.shfl_up(__value, 1);
    return __group.thread_rank() ? __value : _Tp{};
}

template <unsigned _Size, class _Tp, class _Op>
_Tp __scan(const _Tile<_Size, false>& __tile, _Tp __value, _Op& __op, bool __exclusive) {
    const _Tile<32> __warp;
    __value = __scan(__warp, __value, __op, false);
    const _Tp __total =
        __tile.__across_warps(__value, 31, [](const _Tp* __totals) { return __totals[__lane() % (_Size / 32)]; });
    const _Tp __before = __warp.shfl(__scan(_Tile<_Size / 32>(), __total, __op, true), __tile.thread_rank() / 32);
    if (__exclusive) __value = __warp.shfl_up(__value, 1);
    if (__exclusive && __lane() == 0) __value = _Tp{};
    return __tile.thread_rank() < 32 ? __value : __op(__value, __before);
}

}  // namespace __details

template <class _Group, class _Tp, class _Op = plus<_Tp>>
auto inclusive_scan(const _Group& __group, _Tp __value, _Op __op = {}) {
    return __details::__scan(__group, static_cast<decltype(__op(__value, __value))>(__value), __op, false);
}

template <class _Group, class _Tp, class _Op = plus<_Tp>>
auto exclusive_scan(const _Group& __group, _Tp __value, _Op __op = {}) {
    return __details::__scan(__group, static_cast<decltype(__op(__value, __value))>(__value), __op, true);
}

}  // namespace cooperative_groups
