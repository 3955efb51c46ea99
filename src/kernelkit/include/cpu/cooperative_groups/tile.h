// Tiles of a size known at compile time, and the group type that stands for any of them.
#pragma once

#include "lanes.h"

namespace cooperative_groups {
namespace __details {

template <unsigned _Size, bool _WithinWarp = _Size <= 32>
class _Tile : public _Collectives<_Tile<_Size>> {
    static unsigned __first_lane() { return __lane() & -_Size; }

public:
    static constexpr unsigned num_threads() { return _Size; }
    static unsigned thread_rank() { return thread_block::thread_rank() % _Size; }

    template <class _Tp>
    _Tp shfl_xor(_Tp __value, unsigned __flip) const {
        return this->__from_rank(__value, thread_rank() ^ __flip);
    }

    static unsigned __mask() { return ~0u >> (32 - _Size) << __first_lane(); }
    static unsigned __lane_of(unsigned __rank) { return __first_lane() + __rank; }
    static unsigned __ranks_of(unsigned __set) { return __set >> __first_lane(); }
};

template <unsigned _Size>
class _Tile<_Size, false> {
public:
    static constexpr unsigned num_threads() { return _Size; }
    static unsigned thread_rank() { return thread_block::thread_rank() % _Size; }
    // Tiles are numbered as the nodes of a binary tree are, which gives each its own barrier.
    static void sync() { ::__kk::counted_barrier(16 + (1024 + thread_block::thread_rank()) / _Size, _Size); }

    // Each warp's `__leader` offers a value; every thread gets `__read` of the tile's offers.
    template <class _Tp, class _Read>
    static _Tp __across_warps(const _Tp& __value, unsigned __leader, _Read __read) {
        alignas(_Tp) static thread_local char __kk_offers[32 * sizeof(_Tp)];
        _Tp* __offers = reinterpret_cast<_Tp*>(__kk_offers) + thread_block::thread_rank() / _Size * (_Size / 32);
        if (__lane() == __leader)
            __builtin_memcpy(static_cast<void*>(__offers + thread_rank() / 32), &__value, sizeof __value);
        sync();
        const _Tp __result = __read(static_cast<const _Tp*>(__offers));
        sync();
        return __result;
    }

    template <class _Tp>
    static _Tp shfl(_Tp __value, unsigned __rank) {
        return __across_warps(__value, __rank % 32, [=](const _Tp* __offers) { return __offers[__rank % _Size / 32]; });
    }

    static int any(int __predicate) {
        return __across_warps(__any_sync(~0u, __predicate), 0, [](const int* __offers) {
            int __found = 0;
            for (unsigned __warp = 0; __warp < _Size / 32; ++__warp) __found |= __offers[__warp];
            return __found;
        });
    }
    static int all(int __predicate) { return !any(!__predicate); }
};

}  // namespace __details

template <unsigned _Size, class _Parent = void>
class thread_block_tile : public __details::_Tile<_Size> {
    static_assert(_Size >= 1 && _Size <= 1024 && (_Size & (_Size - 1)) == 0, "a tile's size is a power of two");
    unsigned __siblings, __place;

public:
    thread_block_tile(unsigned __meta_size, unsigned __meta_rank) : __siblings(__meta_size), __place(__meta_rank) {}
    template <class _Other>
    thread_block_tile(const thread_block_tile<_Size, _Other>& __tile)
        : thread_block_tile(__tile.meta_group_size(), __tile.meta_group_rank()) {}

    static constexpr unsigned size() { return _Size; }
    unsigned meta_group_size() const { return __siblings; }
    unsigned meta_group_rank() const { return __place; }
};

template <unsigned _Size, class _Parent>
thread_block_tile<_Size, _Parent> tiled_partition(const _Parent& __parent) {
    return {(__parent.num_threads() + _Size - 1) / _Size, __parent.thread_rank() / _Size};
}

inline thread_block_tile<1> this_thread() { return {1, 0}; }

class thread_group {
    unsigned __lanes;  // 0 for the whole block

public:
    thread_group(const thread_block&) : __lanes(0) {}
    thread_group(const coalesced_group& __group) : __lanes(__group.__mask()) {}
    template <unsigned _Size, class _Parent>
    thread_group(const thread_block_tile<_Size, _Parent>& __tile) : __lanes(__tile.__mask()) {}

    void sync() const { __lanes ? __syncwarp(__lanes) : __syncthreads(); }
    unsigned long long num_threads() const { return __lanes ? __popc(__lanes) : thread_block::num_threads(); }
    unsigned long long size() const { return num_threads(); }
    unsigned long long thread_rank() const {
        return __lanes ? coalesced_group(__lanes).thread_rank() : thread_block::thread_rank();
    }

    // The lanes of this thread's warp that belong to the group.
    unsigned __mask() const {
        const unsigned __left = thread_block::num_threads() - thread_block::thread_rank() / 32 * 32;
        return __lanes ? __lanes : __left < 32 ? (1u << __left) - 1 : ~0u;
    }
};

inline thread_group tiled_partition(const thread_group& __parent, unsigned __size) {
    return tiled_partition(coalesced_group(__parent.__mask()), __size);
}

}  // namespace cooperative_groups
