// An 8x8 matrix spread over 32 lanes: which two elements a lane holds, and how they reach memory.
#pragma once

#include "bfloat.h"
#include "half.h"
#include "vector.h"

namespace __kk_metal::metal::__fragments {

// Two neighbours in a row.
template <class _Tp>
using _Pair = vec<_Tp, 2>;

#ifdef __KERNELKIT_CPU__
__KK_METAL_FUNCTION uint __lane() {
    __KK_MARK(warps);
    return ::__kk::fiber->lane;
}
#else
__KK_METAL_FUNCTION uint __lane() {
    uint __index;
    asm("mov.u32 %0, %%laneid;" : "=r"(__index));
    return __index;
}
#endif

// What the tensor cores take.
struct _NvidiaLayout {
    static __KK_METAL_FUNCTION uint __row(uint __index) { return __index / 4; }
    static __KK_METAL_FUNCTION uint __column(uint __index) { return __index % 4 * 2; }
    static __KK_METAL_FUNCTION uint __holder(uint __i, uint __j) { return 4 * __i + __j / 2; }
};

// What `thread_elements` shows on an Apple GPU.
struct _AppleLayout {
    static __KK_METAL_FUNCTION uint __row(uint __index) { return (__index >> 2 & 4) + (__index >> 1 & 3); }
    static __KK_METAL_FUNCTION uint __column(uint __index) { return (__index >> 1 & 4) + (__index & 1) * 2; }
    static __KK_METAL_FUNCTION uint __holder(uint __i, uint __j) {
        return (__i & 4) * 4 + (__i & 3) * 2 + (__j & 4) * 2 + (__j >> 1 & 1);
    }
};

#ifdef __KK_THREAD_ELEMENTS
using _Layout = _AppleLayout;
#else
using _Layout = _NvidiaLayout;
#endif

// The place of this lane's first element. The origin counts columns and rows of memory, transposed or not.
template <class _Tp>
__KK_METAL_FUNCTION _Tp* __first(_Tp* __base, ulong __stride, ulong2 __origin, bool __is_transposed) {
    const uint __i = _Layout::__row(__lane()), __j = _Layout::__column(__lane());
    __base += __origin.y * __stride + __origin.x;
    return __base + (__is_transposed ? __j * __stride + __i : __i * __stride + __j);
}

// Whether every lane can move its pair at once. Metal asks only for the alignment of an element, but the compiler
// can mostly tell.
template <class _Tp>
__KK_METAL_FUNCTION bool __is_paired(const _Tp* __base, ulong __stride, ulong2 __origin, bool __is_transposed) {
#ifdef __KERNELKIT_CPU__
    return false;
#else
    const uint __address = ::__isShared(__base) ? ::__cvta_generic_to_shared(__base) : reinterpret_cast<ulong>(__base);
    return !__is_transposed && (__address / sizeof(_Tp) | __stride | __origin.x) % 2 == 0;
#endif
}

// Apple's lanes run in lockstep, so sources put no barrier between these and their own accesses.
template <class _Tp>
__KK_METAL_FUNCTION _Pair<_Tp> __load(const _Tp* __base, ulong __stride, ulong2 __origin, bool __is_transposed) {
    ::__syncwarp();
    const _Tp* __place = __first(__base, __stride, __origin, __is_transposed);
    _Pair<_Tp> __pair;
    if (__is_paired(__base, __stride, __origin, __is_transposed))
        __pair = *reinterpret_cast<const _Pair<_Tp>*>(__place);
    else __pair.x = __place[0], __pair.y = __place[__is_transposed ? __stride : 1];
    ::__syncwarp();
    return __pair;
}

template <class _Tp>
__KK_METAL_FUNCTION void __store(_Pair<_Tp> __pair, _Tp* __base, ulong __stride, ulong2 __origin,
                                 bool __is_transposed) {
    ::__syncwarp();
    _Tp* __place = __first(__base, __stride, __origin, __is_transposed);
    if (__is_paired(__base, __stride, __origin, __is_transposed)) *reinterpret_cast<_Pair<_Tp>*>(__place) = __pair;
    else __place[0] = __pair.x, __place[__is_transposed ? __stride : 1] = __pair.y;
    ::__syncwarp();
}

}  // namespace __kk_metal::metal::__fragments
