// The functions that SIMD groups and quads both have. The translator adds the first argument of each call.
#pragma once

#include "exchange.h"

// The empty pack lets a project's own overloads win over these.
#define __KK_METAL_EXCHANGE(name, result, ...)                                            \
    template <class T, class... _None>                                                    \
    __KK_METAL_FUNCTION T name(_Lanes lanes, T value, ##__VA_ARGS__, _None...) {          \
        static_assert(!sizeof...(_None), "too many arguments in a call of " #name);       \
        using namespace __detail;                                                         \
        return result;                                                                    \
    }

#define __KK_METAL_LANE_FUNCTIONS(group, width, Bits)                                                               \
    class group##_vote {                                                                                            \
        Bits bits;                                                                                                  \
                                                                                                                    \
    public:                                                                                                         \
        using vote_t = Bits;                                                                                        \
        explicit constexpr group##_vote(vote_t votes = 0) : bits(votes) {}                                          \
        explicit constexpr operator vote_t() const { return bits; }                                                 \
        constexpr bool all() const { return !(~bits & ((1ul << width) - 1)); }                                      \
        constexpr bool any() const { return bits & ((1ul << width) - 1); }                                          \
    };                                                                                                              \
    __KK_METAL_VOTE(group##_ballot, group##_vote(__in_segment<width>(lanes.ballot(vote))), bool vote)               \
    __KK_METAL_VOTE(group##_all, !__in_segment<width>(lanes.ballot(!vote)), bool vote)                              \
    __KK_METAL_VOTE(group##_any, !!__in_segment<width>(lanes.ballot(vote)), bool vote)                              \
    __KK_METAL_VOTE(group##_active_threads_mask, group##_vote(__in_segment<width>(lanes.active)))                   \
    __KK_METAL_VOTE(group##_is_first, !__in_segment<width>(lanes.active & ((1u << _Lanes::own()) - 1)))             \
    __KK_METAL_VOTE(group##_is_helper_thread, false)                                                                \
    __KK_METAL_EXCHANGE(group##_shuffle, __from_lane<width>(lanes, value, lane), ushort lane)                       \
    __KK_METAL_EXCHANGE(group##_broadcast, __from_lane<width>(lanes, value, lane), ushort lane)                     \
    __KK_METAL_EXCHANGE(group##_broadcast_first,                                                                    \
                        __from_lane<width>(lanes, value, __ffs(__in_segment<width>(lanes.active)) - 1))             \
    __KK_METAL_SHUFFLE(group##_shuffle_xor, __shfl_xor_sync, width)                                                 \
    __KK_METAL_SHUFFLE(group##_shuffle_up, __shfl_up_sync, width)                                                   \
    __KK_METAL_SHUFFLE(group##_shuffle_down, __shfl_down_sync, width)                                               \
    __KK_METAL_EXCHANGE(group##_shuffle_rotate_up, __rotated(lanes, value, -delta, width), ushort delta)            \
    __KK_METAL_EXCHANGE(group##_shuffle_rotate_down, __rotated(lanes, value, delta, width), ushort delta)           \
    __KK_METAL_FILL(group##_shuffle_and_fill_up, width, place + delta < modulo, -delta)                             \
    __KK_METAL_FILL(group##_shuffle_and_fill_down, width, place >= delta, delta)                                    \
    __KK_METAL_COMBINE(group##_sum, _Sum, width, __all)                                                             \
    __KK_METAL_COMBINE(group##_product, _Product, width, __all)                                                     \
    __KK_METAL_COMBINE(group##_max, _Largest, width, __all)                                                         \
    __KK_METAL_COMBINE(group##_min, _Smallest, width, __all)                                                        \
    __KK_METAL_COMBINE(group##_and, _CommonBits, width, __all)                                                      \
    __KK_METAL_COMBINE(group##_or, _AnyBits, width, __all)                                                          \
    __KK_METAL_COMBINE(group##_xor, _OddBits, width, __all)                                                         \
    __KK_METAL_COMBINE(group##_prefix_inclusive_sum, _Sum, width, __up_to_own)                                      \
    __KK_METAL_COMBINE(group##_prefix_exclusive_sum, _Sum, width, __below_own)                                      \
    __KK_METAL_COMBINE(group##_prefix_inclusive_product, _Product, width, __up_to_own)                              \
    __KK_METAL_COMBINE(group##_prefix_exclusive_product, _Product, width, __below_own)

#define __KK_METAL_VOTE(name, result, ...)                                            \
    template <class = void> __KK_METAL_FUNCTION auto name(_Lanes lanes, ##__VA_ARGS__) { \
        using namespace __detail;                                                     \
        return result;                                                                \
    }
#define __KK_METAL_SHUFFLE(name, shuffle, width) \
    __KK_METAL_EXCHANGE(name, __shuffled(lanes, value, __KK_METAL_MOVE(shuffle, delta, width)), ushort delta)
#define __KK_METAL_COMBINE(name, Op, width, extent) __KK_METAL_EXCHANGE(name, (__combined<Op, width, extent>(lanes, value)))
// A lane whose own value would fall off the end offers its filling instead.
#define __KK_METAL_FILL(name, width, stays, step)                                                          \
    template <class T, class _Filling>                                                                     \
    __KK_METAL_FUNCTION T name(_Lanes lanes, T value, _Filling filling, ushort delta, ushort modulo = width) { \
        const uint place = _Lanes::own() & (modulo - 1);                                                   \
        return __detail::__rotated(lanes, stays ? value : T(filling), step, modulo);                       \
    }
