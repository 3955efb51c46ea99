// Warp operations. A lane offers a value and stops; once its group has arrived, it reads what it needs.
#pragma once

namespace __kk {

using Word = unsigned long long;

template <class _Tp>
__KK_INLINE Word to_word(const _Tp& value) {
    static_assert(sizeof(_Tp) <= sizeof(Word), "a warp operation takes at most 8 bytes");
    Word word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    return word;
}

// What a lane knows after its group has met.
struct Meeting {
    const Warp* warp;
    unsigned lane;

    unsigned group() const { return warp->groups[lane]; }
    unsigned ballot() const { return warp->ballots[lane]; }
    // CUDA leaves a read from an absent lane undefined; here it gives 0.
    Word value_of(unsigned source) const { return group() >> source & 1 ? warp->values[source] : 0; }
};

__KK_INLINE Meeting meet(unsigned site, unsigned mask, Word value) {
    __KK_MARK(warps);
    __KK_NOTE(meet, site < active ? mask : ~0u);
    Warp* warp = fiber->warp;
    const unsigned lane = fiber->lane;
    warp->requests[lane] = Word{site} << 32 | mask;
    warp->offered[lane] = value;
    warp->meeting |= 1u << lane;
    const Fiber* self = suspend();
    return {self->warp, self->lane};
}

// `source` maps a lane, and the first lane of its segment, to the lane to read.
template <class _Tp, class _Source>
__KK_INLINE _Tp shuffle_from(unsigned mask, _Tp value, int width, _Source source) {
    const Meeting meeting = meet(shuffle, mask, to_word(value));
    const Word word = meeting.value_of(source(meeting.lane, meeting.lane & -width & 31));
    __builtin_memcpy(static_cast<void*>(&value), &word, sizeof value);
    return value;
}

template <class _Tp>
__KK_INLINE unsigned lanes_matching(unsigned mask, _Tp value, unsigned& group) {
    const Word word = to_word(value);
    const Meeting meeting = meet(match, mask, word);
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < 32; ++lane) lanes |= unsigned{meeting.warp->values[lane] == word} << lane;
    return lanes & (group = meeting.group());
}

template <class _Tp, class _Combine>
__KK_INLINE _Tp reduce_lanes(unsigned mask, _Tp value, _Combine combine) {
    const Meeting meeting = meet(reduce, mask, static_cast<unsigned>(value));
    for (unsigned rest = meeting.group() & ~(1u << meeting.lane); rest; rest &= rest - 1)
        value = combine(value, static_cast<_Tp>(meeting.warp->values[__builtin_ctz(rest)]));
    return value;
}

__KK_INLINE unsigned active_lanes(unsigned place) { return meet(active + place, 0, 0).group(); }

}  // namespace __kk

#define __activemask() ::__kk::active_lanes(__COUNTER__)

__KK_INLINE void __syncwarp(unsigned __mask = ~0u) { __kk::meet(__kk::warp_barrier, __mask, 0); }

template <class _Tp>
__KK_INLINE _Tp __shfl_sync(unsigned __mask, _Tp __value, int __source, int __width = 32) {
    return __kk::shuffle_from(__mask, __value, __width,
                              [=](unsigned, unsigned first) { return first | (__source & (__width - 1) & 31); });
}

template <class _Tp>
__KK_INLINE _Tp __shfl_up_sync(unsigned __mask, _Tp __value, unsigned __delta, int __width = 32) {
    return __kk::shuffle_from(__mask, __value, __width, [=](unsigned lane, unsigned first) {
        return lane >= first + __delta % 32 ? lane - __delta % 32 : lane;
    });
}

template <class _Tp>
__KK_INLINE _Tp __shfl_down_sync(unsigned __mask, _Tp __value, unsigned __delta, int __width = 32) {
    return __kk::shuffle_from(__mask, __value, __width, [=](unsigned lane, unsigned first) {
        return lane + __delta % 32 < first + __width ? (lane + __delta) % 32 : lane;
    });
}

template <class _Tp>
__KK_INLINE _Tp __shfl_xor_sync(unsigned __mask, _Tp __value, int __flip, int __width = 32) {
    return __kk::shuffle_from(__mask, __value, __width, [=](unsigned lane, unsigned first) {
        const unsigned source = lane ^ (__flip & 31);
        return source < first + __width ? source : lane;
    });
}

__KK_INLINE unsigned __ballot_sync(unsigned __mask, int __predicate) {
    return __kk::meet(__kk::vote, __mask, __predicate != 0).ballot();
}

__KK_INLINE int __any_sync(unsigned __mask, int __predicate) { return __ballot_sync(__mask, __predicate) != 0; }
__KK_INLINE int __all_sync(unsigned __mask, int __predicate) { return __ballot_sync(__mask, !__predicate) == 0; }

__KK_INLINE int __uni_sync(unsigned __mask, int __predicate) {
    const __kk::Meeting meeting = __kk::meet(__kk::vote, __mask, __predicate != 0);
    return meeting.ballot() == 0 || meeting.ballot() == meeting.group();
}

template <class _Tp>
__KK_INLINE unsigned __match_any_sync(unsigned __mask, _Tp __value) {
    unsigned group;
    return __kk::lanes_matching(__mask, __value, group);
}

template <class _Tp>
__KK_INLINE unsigned __match_all_sync(unsigned __mask, _Tp __value, int* __all_equal) {
    unsigned group;
    const unsigned lanes = __kk::lanes_matching(__mask, __value, group);
    *__all_equal = lanes == group;
    return lanes == group ? group : 0;
}

#define __KK_REDUCE(name, type, expression)                                                              \
    __KK_INLINE type __reduce_##name##_sync(unsigned __mask, type __value) {                             \
        return __kk::reduce_lanes(__mask, __value, [](type a, type b) -> type { return expression; }); \
    }
__KK_REDUCE(add, unsigned, a + b)
__KK_REDUCE(add, int, unsigned(a) + unsigned(b))
__KK_REDUCE(min, unsigned, a < b ? a : b)
__KK_REDUCE(min, int, a < b ? a : b)
__KK_REDUCE(max, unsigned, a > b ? a : b)
__KK_REDUCE(max, int, a > b ? a : b)
__KK_REDUCE(and, unsigned, a & b)
__KK_REDUCE(or, unsigned, a | b)
__KK_REDUCE(xor, unsigned, a ^ b)
#undef __KK_REDUCE
