// Groups made of some of a warp's lanes.
#pragma once

#include "block.h"

namespace cooperative_groups {
namespace __details {

inline unsigned __lane() { return thread_block::thread_rank() % 32; }

// Shuffles a value of any size, eight bytes at a time.
template <class _Tp>
_Tp __from_lane(unsigned __mask, _Tp __value, unsigned __source) {
    unsigned long long __words[(sizeof(_Tp) + 7) / 8] = {};
    __builtin_memcpy(__words, &__value, sizeof __value);
    for (auto& __word : __words) __word = __shfl_sync(__mask, __word, __source);
    __builtin_memcpy(static_cast<void*>(&__value), __words, sizeof __value);
    return __value;
}

// What tiles of up to a warp and coalesced groups have in common.
// `_Group` maps ranks to lanes, and sets of lanes to sets of ranks.
template <class _Group>
class _Collectives {
    const _Group& __self() const { return static_cast<const _Group&>(*this); }

protected:
    template <class _Tp>
    _Tp __from_rank(_Tp __value, unsigned __rank) const {
        if (__rank >= __self().num_threads()) __rank = __self().thread_rank();
        return __from_lane(__self().__mask(), __value, __self().__lane_of(__rank));
    }

public:
    void sync() const { __syncwarp(__self().__mask()); }

    template <class _Tp>
    _Tp shfl(_Tp __value, unsigned __rank) const {
        return __from_rank(__value, __rank % __self().num_threads());
    }
    template <class _Tp>
    _Tp shfl_up(_Tp __value, unsigned __delta) const {
        return __from_rank(__value, __self().thread_rank() - __delta);
    }
    template <class _Tp>
    _Tp shfl_down(_Tp __value, unsigned __delta) const {
        return __from_rank(__value, __self().thread_rank() + __delta);
    }

    int any(int __predicate) const { return __any_sync(__self().__mask(), __predicate); }
    int all(int __predicate) const { return __all_sync(__self().__mask(), __predicate); }
    unsigned ballot(int __predicate) const {
        return __self().__ranks_of(__ballot_sync(__self().__mask(), __predicate));
    }

    template <class _Tp>
    unsigned match_any(_Tp __value) const {
        return __self().__ranks_of(__match_any_sync(__self().__mask(), __value));
    }
    template <class _Tp>
    unsigned match_all(_Tp __value, int& __all_equal) const {
        return __self().__ranks_of(__match_all_sync(__self().__mask(), __value, &__all_equal));
    }
};

}  // namespace __details

class coalesced_group : public __details::_Collectives<coalesced_group> {
    unsigned __lanes, __siblings, __place;

public:
    explicit coalesced_group(unsigned __mask, unsigned __meta_size = 1, unsigned __meta_rank = 0)
        : __lanes(__mask), __siblings(__meta_size), __place(__meta_rank) {}

    unsigned num_threads() const { return __popc(__lanes); }
    unsigned size() const { return num_threads(); }
    unsigned thread_rank() const { return __popc(__lanes & ((1u << __details::__lane()) - 1)); }
    unsigned meta_group_size() const { return __siblings; }
    unsigned meta_group_rank() const { return __place; }

    unsigned __mask() const { return __lanes; }
    unsigned __lane_of(unsigned __rank) const {
        unsigned __rest = __lanes;
        while (__rank--) __rest &= __rest - 1;
        return __builtin_ctz(__rest);
    }
    unsigned __ranks_of(unsigned __set) const {
        unsigned __ranks = 0, __rank = 0;
        for (unsigned __rest = __lanes; __rest; __rest &= __rest - 1, ++__rank)
            __ranks |= unsigned{(__set & __rest & -__rest) != 0} << __rank;
        return __ranks;
    }
};

// Lanes are together if they ask from the same line.
inline coalesced_group coalesced_threads(unsigned __line = __builtin_LINE()) {
    return coalesced_group(::__kk::active_lanes(__line << 8));
}

inline coalesced_group tiled_partition(const coalesced_group& __parent, unsigned __size) {
    const unsigned __tile = __parent.thread_rank() / __size;
    unsigned __lanes = 0;
    for (unsigned __rank = __tile * __size; __rank < (__tile + 1) * __size && __rank < __parent.size(); ++__rank)
        __lanes |= 1u << __parent.__lane_of(__rank);
    return coalesced_group(__lanes, (__parent.size() + __size - 1) / __size, __tile);
}

template <class _Group, class _Label>
coalesced_group labeled_partition(const _Group& __parent, _Label __label) {
    const unsigned __lanes = __match_any_sync(__parent.__mask(), __label), __leader = __builtin_ctz(__lanes);
    const unsigned __leaders = __ballot_sync(__parent.__mask(), __details::__lane() == __leader);
    return coalesced_group(__lanes, __popc(__leaders), __popc(__leaders & ((1u << __leader) - 1)));
}

template <class _Group>
coalesced_group binary_partition(const _Group& __parent, bool __predicate) {
    const unsigned __all = __parent.__mask(), __chosen = __ballot_sync(__all, __predicate);
    if (__chosen == 0 || __chosen == __all) return coalesced_group(__all);
    return coalesced_group(__predicate ? __chosen : __all & ~__chosen, 2, __predicate);
}

}  // namespace cooperative_groups
