// A group's copy. Here it is done at once, so waiting is only a barrier.
#pragma once

#include "../cooperative_groups.h"

namespace cooperative_groups {

template <class _Group, class _Tp>
void memcpy_async(const _Group& __group, _Tp* __to, const _Tp* __from, size_t __bytes) {
    const size_t __share = (__bytes + __group.num_threads() - 1) / __group.num_threads();
    const size_t __first = __share * __group.thread_rank();
    if (__first >= __bytes) return;
    __builtin_memcpy((char*)__to + __first, (const char*)__from + __first,
                     __bytes - __first < __share ? __bytes - __first : __share);
}

template <class _Group, class _Tp>
void memcpy_async(const _Group& __group, _Tp* __to, size_t __to_count, const _Tp* __from, size_t __from_count) {
    memcpy_async(__group, __to, __from, sizeof(_Tp) * (__to_count < __from_count ? __to_count : __from_count));
}

template <class _Group> void wait(const _Group& __group) { __group.sync(); }
template <unsigned _Stage, class _Group> void wait_prior(const _Group& __group) { __group.sync(); }

}  // namespace cooperative_groups
