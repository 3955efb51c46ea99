// IEEE half precision.
// Declares: half
#pragma once

#include "narrow_float.h"

namespace __kk_metal::metal {

template <> struct __detail::_Format<half> {
    // These two serve constants, and processors whose compiler cannot vectorise the conversion instructions.
    static __KK_METAL_FUNCTION constexpr float widen_exactly(ushort bits) {
        uint magnitude = uint(bits & 0x7fff) << 13, normal = magnitude + (112 << 23);
        uint subnormal = __builtin_bit_cast(uint, __builtin_bit_cast(float, normal + (1 << 23)) - 0x1p-14f);
        uint wide = magnitude < 1 << 23 ? subnormal : magnitude < 31 << 23 ? normal : 0x7f800000;
        return __builtin_bit_cast(float, magnitude > 31 << 23 ? 0x7fffffff : wide | uint(bits & 0x8000) << 16);
    }
    static __KK_METAL_FUNCTION constexpr ushort narrow_exactly(float value) {
        uint bits = __builtin_bit_cast(uint, value), magnitude = bits & 0x7fffffff;
        uint clamped = magnitude < 143 << 23 ? magnitude : 143 << 23;
        // The last place of 0.5 is that of a subnormal half, so the addition does the rounding.
        uint subnormal = __builtin_bit_cast(uint, __builtin_bit_cast(float, clamped) + 0.5f) - (126 << 23);
        uint normal = (clamped - (112 << 23) + 0xfff + (clamped >> 13 & 1)) >> 13;
        uint rounded = (clamped < 113 << 23 ? subnormal : normal) | (bits >> 16 & 0x8000);
        return ushort(magnitude > 0x7f800000 ? 0x7fff : rounded);
    }

#ifndef __KERNELKIT_CPU__
    __KK_METAL_INSTRUCTIONS("f16")
    static constexpr bool has_fma = true;
    static __KK_METAL_FUNCTION ushort fma(ushort a, ushort b, ushort c) {
        asm("fma.rn.f16 %0, %1, %2, %3;" : "=h"(a) : "h"(a), "h"(b), "h"(c));
        return a;
    }
    static __KK_METAL_FUNCTION float widen_quickly(ushort bits) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
    static __KK_METAL_FUNCTION ushort narrow_quickly(float value) {
        ushort bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        return bits;
    }
#else
    static constexpr bool has_arithmetic = false, has_fma = false;
#if defined(__aarch64__) || (defined(__F16C__) && defined(__clang__))
    static __KK_METAL_FUNCTION float widen_quickly(ushort bits) {
        return ::__kk::fp::gpu_result(float(__builtin_bit_cast(__fp16, bits)));
    }
    static __KK_METAL_FUNCTION ushort narrow_quickly(float value) {
        __fp16 rounded = value;
        return value != value ? 0x7fff : __builtin_bit_cast(ushort, rounded);
    }
#else
    static __KK_METAL_FUNCTION float widen_quickly(ushort bits) { return widen_exactly(bits); }
    static __KK_METAL_FUNCTION ushort narrow_quickly(float value) { return narrow_exactly(value); }
#endif
#endif

    static __KK_METAL_FUNCTION constexpr float widen(ushort bits) {
        if (__builtin_is_constant_evaluated()) return widen_exactly(bits);
        return widen_quickly(bits);
    }
    // An integer that a float cannot hold is far past the largest half, so none is rounded twice.
    static __KK_METAL_FUNCTION constexpr ushort narrow(float value) {
        if (__builtin_is_constant_evaluated()) return narrow_exactly(value);
        return narrow_quickly(value);
    }
};

__KK_METAL_NARROW_FLOAT(half);

}  // namespace __kk_metal::metal

namespace __kk_metal {
using metal::half;
}
