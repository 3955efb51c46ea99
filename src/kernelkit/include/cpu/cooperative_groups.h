// Cooperative groups on the CPU: blocks, tiles of any size, and groups of a warp's lanes.
#pragma once

#include "cooperative_groups/block.h"
#include "cooperative_groups/lanes.h"
#include "cooperative_groups/tile.h"

namespace cooperative_groups {

template <class _Group> void sync(const _Group& __group) { __group.sync(); }
template <class _Group> auto thread_rank(const _Group& __group) { return __group.thread_rank(); }
template <class _Group> auto group_size(const _Group& __group) { return __group.num_threads(); }

template <class _Group, class _Function, class... _Args>
void invoke_one(const _Group& __group, _Function&& __function, _Args&&... __args) {
    if (__group.thread_rank() == 0) __function(static_cast<_Args&&>(__args)...);
}

template <class _Group, class _Function, class... _Args>
auto invoke_one_broadcast(const _Group& __group, _Function&& __function, _Args&&... __args) {
    decltype(__function(static_cast<_Args&&>(__args)...)) __result{};
    if (__group.thread_rank() == 0) __result = __function(static_cast<_Args&&>(__args)...);
    return __group.shfl(__result, 0);
}

}  // namespace cooperative_groups
