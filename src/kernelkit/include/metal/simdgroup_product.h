// The product of two 8x8 matrices that are spread over 32 lanes. Sums are in float.
#pragma once

#include "simdgroup_fragments.h"

namespace __kk_metal::metal::__fragments {

#ifdef __KERNELKIT_CPU__

// Not inlined: kernels unroll dozens of these, and the meetings cost far more than a call.
__attribute__((noinline, unused)) static float2 __product_of_floats(float2 __a, float2 __b, float2 __sum) {
    const uint __i = _Layout::__row(__lane()), __j = _Layout::__column(__lane());
    float __left[8];
    const ::__kk::Meeting __rows = ::__kk::meet(::__kk::shuffle, ~0u, ::__kk::to_word(__a));
    for (uint __k = 0; __k < 8; __k += 2)
        __builtin_memcpy(__left + __k, __rows.warp->values + _Layout::__holder(__i, __k), sizeof __a);
    const ::__kk::Meeting __columns = ::__kk::meet(::__kk::shuffle, ~0u, ::__kk::to_word(__b));
    for (uint __k = 0; __k < 8; ++__k) {
        const float2 __right = ::__kk::same_bits<float2>(__columns.warp->values[_Layout::__holder(__k, __j)]);
        __sum.x += __left[__k] * __right.x, __sum.y += __left[__k] * __right.y;
    }
    return __sum;
}

template <class _Left, class _Right>
__KK_METAL_FUNCTION float2 __product(_Pair<_Left> __a, _Pair<_Right> __b, float2 __sum) {
    return __product_of_floats(float2(__a), float2(__b), __sum);
}

#else

template <class _Tp>
__KK_METAL_FUNCTION uint __packed(_Pair<_Tp> __pair) {
    return __pair.x.__bits | uint(__pair.y.__bits) << 16;
}

template <class _Tp>
__KK_METAL_FUNCTION _Pair<_Tp> __unpacked(uint __word) {
    return _Pair<_Tp>(_Tp(__detail::_Encoded(), __word), _Tp(__detail::_Encoded(), __word >> 16));
}

// The exchanges of operands are not volatile, so that the products which share an operand share them too.
// Each feeds a volatile statement, which keeps it out of divergent code.
__KK_METAL_FUNCTION uint __word_of(uint __source, uint __word) {
    asm("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(__word) : "r"(__source));
    return __word;
}

__KK_METAL_FUNCTION float2 __pair_of(uint __source, float2 __pair) {
    return float2(::__uint_as_float(__word_of(__source, ::__float_as_uint(__pair.x))),
                  ::__uint_as_float(__word_of(__source, ::__float_as_uint(__pair.y))));
}

template <class _Tp>
__KK_METAL_FUNCTION _Pair<_Tp> __pair_of(uint __source, _Pair<_Tp> __pair) {
    return __unpacked<_Tp>(__word_of(__source, __packed(__pair)));
}

template <class _Left, class _Right>
__KK_METAL_FUNCTION float2 __product(_Pair<_Left> __a, _Pair<_Right> __b, float2 __sum) {
    const uint __i = _Layout::__row(__lane()), __j = _Layout::__column(__lane());
#pragma unroll
    for (uint __k = 0; __k < 8; __k += 2) {
        const float2 __left(__pair_of(_Layout::__holder(__i, __k), __a));
        const float2 __upper(__pair_of(_Layout::__holder(__k, __j), __b));
        const float2 __lower(__pair_of(_Layout::__holder(__k + 1, __j), __b));
        __sum.x = ::fmaf(__left.y, __lower.x, ::fmaf(__left.x, __upper.x, __sum.x));
        __sum.y = ::fmaf(__left.y, __lower.y, ::fmaf(__left.x, __upper.y, __sum.y));
    }
    asm volatile("" : "+f"(__sum.x), "+f"(__sum.y));
    return __sum;
}

template <class _From, class _To, class _Tp>
__KK_METAL_FUNCTION _Pair<_Tp> __laid_out(_Pair<_Tp> __pair) {
    if constexpr (__detail::__same<_From, _To>) return __pair;
    else return __pair_of(_From::__holder(_To::__row(__lane()), _To::__column(__lane())), __pair);
}

// The tensor cores take the right operand by columns.
__KK_METAL_FUNCTION uint __transposed(uint __word) {
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(__word));
    return __word;
}

// The smallest shape has 16 rows. The spare ones are zeros: left unset, each would hold registers all through a loop.
#define __KK_METAL_TENSOR_PRODUCT(type, name)                                                              \
    __KK_METAL_FUNCTION float2 __product(_Pair<type> __a, _Pair<type> __b, float2 __sum) {                 \
        const uint __left = __packed(__laid_out<_Layout, _NvidiaLayout>(__a));                             \
        const uint __right = __transposed(__packed(__laid_out<_Layout, _NvidiaLayout>(__b)));              \
        __sum = __laid_out<_Layout, _NvidiaLayout>(__sum);                                                 \
        asm volatile("{.reg .f32 c, d; mma.sync.aligned.m16n8k8.row.col.f32." name "." name ".f32 "        \
                     "{%0, %1, c, d}, {%2, %4}, {%3}, {%0, %1, %5, %5};}"                                  \
                     : "+f"(__sum.x), "+f"(__sum.y)                                                        \
                     : "r"(__left), "r"(__right), "r"(0), "f"(0.0f));                                      \
        __sum = __laid_out<_NvidiaLayout, _Layout>(__sum);                                                 \
        asm volatile("" : "+f"(__sum.x), "+f"(__sum.y));                                                   \
        return __sum;                                                                                      \
    }
#if __CUDA_ARCH__ >= 750
__KK_METAL_TENSOR_PRODUCT(half, "f16")
#endif
#if __CUDA_ARCH__ >= 800
__KK_METAL_TENSOR_PRODUCT(bfloat, "bf16")
#endif
#undef __KK_METAL_TENSOR_PRODUCT

#endif

}  // namespace __kk_metal::metal::__fragments
