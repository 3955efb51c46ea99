// Vectors without padding, aligned as their elements are.
// Declares: packed_vec packed_bool2 packed_bool3 packed_bool4 packed_char2 packed_char3 packed_char4 packed_uchar2
// Declares: packed_uchar3 packed_uchar4 packed_short2 packed_short3 packed_short4 packed_ushort2 packed_ushort3
// Declares: packed_ushort4 packed_int2 packed_int3 packed_int4 packed_uint2 packed_uint3 packed_uint4 packed_long2
// Declares: packed_long3 packed_long4 packed_ulong2 packed_ulong3 packed_ulong4 packed_float2 packed_float3
// Declares: packed_float4
#pragma once

#include "vector.h"

namespace __kk_metal::metal {

template <class T, int N> struct packed_vec : __detail::_Components<T, N, true> {
    using __detail::_Components<T, N, true>::_Components;
    packed_vec() = default;

    template <class = void>
    __KK_METAL_FUNCTION packed_vec(const volatile packed_vec& other) : __detail::_Components<T, N, true>(other) {}
    template <class = void> __KK_METAL_FUNCTION void operator=(packed_vec other) volatile {
        __detail::__fill<T, N>(*this, [](T component) { return component; }, other);
    }
};

}  // namespace __kk_metal::metal

namespace __kk_metal {

using metal::packed_vec;
__KK_METAL_VECTORS(packed_bool, packed_vec, bool)
__KK_METAL_VECTORS(packed_char, packed_vec, char)
__KK_METAL_VECTORS(packed_uchar, packed_vec, uchar)
__KK_METAL_VECTORS(packed_short, packed_vec, short)
__KK_METAL_VECTORS(packed_ushort, packed_vec, ushort)
__KK_METAL_VECTORS(packed_int, packed_vec, int)
__KK_METAL_VECTORS(packed_uint, packed_vec, uint)
__KK_METAL_VECTORS(packed_long, packed_vec, long)
__KK_METAL_VECTORS(packed_ulong, packed_vec, ulong)
__KK_METAL_VECTORS(packed_float, packed_vec, float)

}  // namespace __kk_metal
