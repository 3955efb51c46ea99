// Shuffles, reductions and scans over the active lanes, in segments of `_Width`: 32 for SIMD groups and 4 for quads.
#pragma once

#include "lanes.h"

namespace __kk_metal::metal::__detail {

#ifdef __KERNELKIT_CPU__
using _Shuffled = unsigned long long;
#define __KK_METAL_LONG_FUNCTION __attribute__((noinline))
#else
using _Shuffled = uint;
#define __KK_METAL_LONG_FUNCTION __KK_METAL_FUNCTION
#endif

// `move(mask, word)` is one of CUDA's shuffles.
template <class _Tp, class _Move> __KK_METAL_FUNCTION _Tp __moved(uint mask, _Tp value, _Move move) {
    _Shuffled words[(sizeof(_Tp) - 1) / sizeof(_Shuffled) + 1] = {};
    memcpy(words, &value, sizeof value);
    _Pragma("unroll") for (_Shuffled& word : words) word = move(mask, word);
    memcpy(static_cast<void*>(&value), words, sizeof value);
    return value;
}

template <class _Tp, class _Move> __KK_METAL_FUNCTION _Tp __shuffled(_Lanes lanes, _Tp value, _Move move) {
    return lanes.takes_constant_mask() ? __moved(~0u, value, move) : __moved(lanes.members, value, move);
}

#define __KK_METAL_MOVE(shuffle, ...) [=](uint mask, auto word) { return shuffle(mask, word, __VA_ARGS__); }

template <int _Width> __KK_METAL_FUNCTION uint __in_segment(uint lanes) {
    return _Width == 32 ? lanes : lanes >> (_Lanes::own() & -_Width) & ((1ul << _Width) - 1);
}

template <int _Width, class _Tp> __KK_METAL_FUNCTION _Tp __from_lane(_Lanes lanes, _Tp value, uint source) {
    return __shuffled(lanes, value, __KK_METAL_MOVE(__shfl_sync, source, _Width));
}

// Each lane gets that of the lane `step` above it, counted round in segments of `modulo`.
template <class _Tp> __KK_METAL_FUNCTION _Tp __rotated(_Lanes lanes, _Tp value, int step, uint modulo) {
    return __from_lane<32>(lanes, value, (_Lanes::own() & -modulo) | ((_Lanes::own() + step) & (modulo - 1)));
}

#define __KK_METAL_COMBINE(name, neutral, expression, instruction)                                           \
    struct name {                                                                                            \
        static constexpr int identity = neutral;                                                             \
        template <class _Tp> static __KK_METAL_FUNCTION _Tp of(_Tp a, _Tp b) { return _Tp(expression); }     \
        template <class _Tp> static __KK_METAL_FUNCTION _Tp at_once(uint mask, _Tp a) { return instruction; } \
    };
template <class _Tp> constexpr bool __is_bfloat = false;
template <> constexpr bool __is_bfloat<bfloat> = true;
template <class _Tp> constexpr bool __is_whole_number = false;
template <> constexpr bool __is_whole_number<int> = true;
template <> constexpr bool __is_whole_number<uint> = true;
template <class _Tp> __KK_METAL_FUNCTION _Tp __larger(_Tp a, _Tp b) { return a < b || a != a ? b : a; }
template <class _Tp> __KK_METAL_FUNCTION _Tp __smaller(_Tp a, _Tp b) { return b < a || a != a ? b : a; }
__KK_METAL_FUNCTION float __larger(float a, float b) { return ::fmaxf(a, b); }
__KK_METAL_FUNCTION float __smaller(float a, float b) { return ::fminf(a, b); }
__KK_METAL_COMBINE(_Sum, 0, a + b, __reduce_add_sync(mask, a))
__KK_METAL_COMBINE(_Product, 1, a * b, a)
__KK_METAL_COMBINE(_Largest, 0, __larger(a, b), __reduce_max_sync(mask, a))
__KK_METAL_COMBINE(_Smallest, 0, __smaller(a, b), __reduce_min_sync(mask, a))
__KK_METAL_COMBINE(_CommonBits, 0, a & b, __reduce_and_sync(mask, a - 0u))
__KK_METAL_COMBINE(_AnyBits, 0, a | b, __reduce_or_sync(mask, a - 0u))
__KK_METAL_COMBINE(_OddBits, 0, a ^ b, __reduce_xor_sync(mask, a - 0u))
#undef __KK_METAL_COMBINE

// Blocks of 1, 2, 4, ... lanes merge in pairs. All active lanes of a block hold its total, so any of them can
// speak for it, and a missing lane needs no stand-in. `prefix` takes in the blocks below this lane.
template <class _Op, int _Width, bool _Scans, class _Tp>
__KK_METAL_LONG_FUNCTION _Tp __merged(_Lanes lanes, _Tp total, _Tp prefix) {
    if (lanes.active == ~0u) {
        _Pragma("unroll") for (uint size = 1; size < _Width; size *= 2) {
            const _Tp other = __moved(~0u, total, __KK_METAL_MOVE(__shfl_xor_sync, size));
            if (_Scans && _Lanes::own() & size) prefix = _Op::of(other, prefix);
            total = _Op::of(total, other);
        }
        return _Scans ? prefix : total;
    }
    const uint own = _Lanes::own();
    _Pragma("unroll") for (uint size = 1; size < _Width; size *= 2) {
        const uint partners = lanes.active & ((1u << size) - 1) << ((own ^ size) & -size);
        const _Tp other = __moved(lanes.members, total, __KK_METAL_MOVE(__shfl_sync, 31 - __clz(partners)));
        if (_Scans && partners && own & size) prefix = _Op::of(other, prefix);
        if (partners) total = _Op::of(total, other);
    }
    return _Scans ? prefix : total;
}

#ifdef __KERNELKIT_CPU__
// The same tree, after one meeting.
template <class _Op, int _Size, class _Tp>
__KK_METAL_FUNCTION _Tp __tree(const _Shuffled* values, uint active) {
    if constexpr (_Size == 1) {
        return ::__kk::same_bits<_Tp>(*values);
    } else {
        constexpr uint half_size = _Size / 2, half_mask = (1u << half_size) - 1;
        const _Tp low = __tree<_Op, half_size, _Tp>(values, active);
        const _Tp high = __tree<_Op, half_size, _Tp>(values + half_size, active >> half_size);
        return !(active >> half_size & half_mask) ? low : active & half_mask ? _Op::of(low, high) : high;
    }
}

template <class _Op, int _Width, class _Tp>
__KK_METAL_LONG_FUNCTION _Tp __total_at_one_meeting(uint members, uint active, _Tp value) {
    const auto meeting = ::__kk::meet(::__kk::reduce, members, ::__kk::to_word(value));
    _Shuffled* values = const_cast<_Shuffled*>(meeting.warp->values) + (meeting.lane & -_Width);
    const uint own = meeting.lane % _Width;
    active = __in_segment<_Width>(active);
    // Lanes go on in order, so the first can work for all.
    if (own == __builtin_ctz(active)) {
        value = active == ~0u ? __tree<_Op, _Width, _Tp>(values, ~0u) : __tree<_Op, _Width, _Tp>(values, active);
        for (uint lane = 0; lane < _Width; ++lane)
            if (active >> lane & 1) values[lane] = ::__kk::to_word(value);
    }
    return ::__kk::same_bits<_Tp>(values[own]);
}
#endif

enum _Extent { __all, __up_to_own, __below_own };

template <class _Op, int _Width, _Extent _Of, class _Tp> __KK_METAL_FUNCTION _Tp __combined(_Lanes lanes, _Tp value) {
    // Apple has none for bfloat, and the ones that MLX adds round once.
    if constexpr (__is_bfloat<_Tp>) return _Tp(__combined<_Op, _Width, _Of>(lanes, float(value)));
#ifdef __KERNELKIT_CPU__
    if constexpr (_Of == __all && sizeof(_Tp) <= sizeof(_Shuffled))
        return __total_at_one_meeting<_Op, _Width>(lanes.members, lanes.active, value);
#elif __CUDA_ARCH__ >= 800
    if constexpr (_Of == __all && _Width == 32 && __is_whole_number<_Tp> && !_Op::identity)
        return lanes.members == ~0u ? _Op::at_once(~0u, value) : _Op::at_once(lanes.members, value);
#endif
    return __merged<_Op, _Width, _Of != __all>(lanes, value, _Of == __below_own ? _Tp(_Op::identity) : value);
}

template <class _Op, int _Width, _Extent _Of, class _Tp, int _Count>
__KK_METAL_FUNCTION vec<_Tp, _Count> __combined(_Lanes lanes, vec<_Tp, _Count> values) {
    _Pragma("unroll") for (int i = 0; i < _Count; ++i) values[i] = __combined<_Op, _Width, _Of>(lanes, _Tp(values[i]));
    return values;
}

}  // namespace __kk_metal::metal::__detail
