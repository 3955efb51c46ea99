// What the start of a translated kernel needs: its place in the grid, and the types of its parameters.
#pragma once

#include "core.h"

namespace __kk_metal {

// A thread's place in a threadgroup that the grid's edge may have made smaller than CUDA's block. The first
// threads of the block make up the group, so that its SIMD groups are warps.
struct _Group {
    struct Axes {
        uint x, y, z;
    };
    Axes position, size;
    uint index, count;
    bool is_surplus;

    static __KK_METAL_FUNCTION uint clipped(uint threads, uint block, uint size) {
        return threads - block * size < size ? threads - block * size : size;
    }

    __KK_METAL_FUNCTION _Group(Axes threads, uint ragged)
        : position{threadIdx.x, threadIdx.y, threadIdx.z},
          size{blockDim.x, blockDim.y, blockDim.z},
          index(position.x + size.x * (position.y + size.y * position.z)),
          count(size.x * size.y * size.z),
          is_surplus(false) {
        if (!ragged) return;
        size = {clipped(threads.x, blockIdx.x, size.x), clipped(threads.y, blockIdx.y, size.y),
                clipped(threads.z, blockIdx.z, size.z)};
        if (size.x * size.y * size.z == count) return;
        count = size.x * size.y * size.z;
        is_surplus = index >= count;
        position = {index % size.x, index / size.x % size.y, index / size.x / size.y};
    }
};

template <class _Tp> struct _Position {
    static __KK_METAL_FUNCTION _Tp at(uint x, uint, uint) { return x; }
};
template <class _Tp> struct _Position<const _Tp> : _Position<_Tp> {};
template <class _Tp> struct _Position<metal::vec<_Tp, 2>> {
    static __KK_METAL_FUNCTION auto at(uint x, uint y, uint) { return metal::vec<_Tp, 2>(_Tp(x), _Tp(y)); }
};
template <class _Tp> struct _Position<metal::vec<_Tp, 3>> {
    static __KK_METAL_FUNCTION auto at(uint x, uint y, uint z) { return metal::vec<_Tp, 3>(_Tp(x), _Tp(y), _Tp(z)); }
};
template <class _Tp> __KK_METAL_FUNCTION auto _position(uint x, uint y, uint z) { return _Position<_Tp>::at(x, y, z); }

namespace metal {
template <class T, size_t N> struct array;
}

// `_Decayed` is an array parameter's real type. `_Held` is what a reference refers to, in a form that can be passed.
template <class _Tp> struct _Parameter { using Decayed = _Tp; using Held = _Tp; };
template <class _Tp> struct _Parameter<_Tp[]> { using Decayed = _Tp*; };
template <class _Tp> struct _Parameter<_Tp&> : _Parameter<_Tp> { using Referred = _Tp; };
template <class _Tp, size_t _Count> struct _Parameter<_Tp[_Count]> {
    using Decayed = _Tp*;
    using Held = metal::array<_Tp, _Count>;
};
template <class _Tp> using _Named = _Tp;
template <class _Tp> using _Decayed = typename _Parameter<_Tp>::Decayed;
template <class _Tp> using _Referred = typename _Parameter<_Tp>::Referred;
template <class _Tp> using _Held = typename _Parameter<_Tp>::Held;

}  // namespace __kk_metal

#ifdef __KERNELKIT_CPU__
template <class _Tp, int _Count> constexpr bool __kk::is_plain_value<const __kk_metal::metal::vec<_Tp, _Count>> = true;
#endif
