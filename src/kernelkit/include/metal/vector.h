// Vectors.
// Declares: vec bool2 bool3 bool4 char2 char3 char4 uchar2 uchar3 uchar4 short2 short3 short4 ushort2 ushort3 ushort4
// Declares: int2 int3 int4 uint2 uint3 uint4 long2 long3 long4 ulong2 ulong3 ulong4 float2 float3 float4
#pragma once

#include "vector_operators.h"

namespace __kk_metal::metal {

template <class T, int N> struct vec : __detail::_Components<T, N, false> {
    using __detail::_Components<T, N, false>::_Components;
    vec() = default;

    template <class = void>
    __KK_METAL_FUNCTION vec(const volatile vec& other) : __detail::_Components<T, N, false>(other) {}
    template <class = void> __KK_METAL_FUNCTION void operator=(vec other) volatile {
        __detail::__fill<T, N>(*this, [](T component) { return component; }, other);
    }
};

}  // namespace __kk_metal::metal

// Metal has these names both in its global namespace and in `metal`.
#define __KK_METAL_VECTORS(name, Vector, T)                                                                          \
    typedef metal::Vector<T, 2> name##2;                                                                             \
    typedef metal::Vector<T, 3> name##3;                                                                             \
    typedef metal::Vector<T, 4> name##4;                                                                             \
    namespace metal { using __kk_metal::name##2, __kk_metal::name##3, __kk_metal::name##4; }

namespace __kk_metal {

using metal::vec;
__KK_METAL_VECTORS(bool, vec, bool)
__KK_METAL_VECTORS(char, vec, char)
__KK_METAL_VECTORS(uchar, vec, uchar)
__KK_METAL_VECTORS(short, vec, short)
__KK_METAL_VECTORS(ushort, vec, ushort)
__KK_METAL_VECTORS(int, vec, int)
__KK_METAL_VECTORS(uint, vec, uint)
__KK_METAL_VECTORS(long, vec, long)
__KK_METAL_VECTORS(ulong, vec, ulong)
__KK_METAL_VECTORS(float, vec, float)

}  // namespace __kk_metal
