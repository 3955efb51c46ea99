// The upper half of a float.
// Declares: bfloat
#pragma once

#include "narrow_float.h"

namespace __kk_metal::metal {

template <> struct __detail::_Format<bfloat> {
#if !defined(__KERNELKIT_CPU__) && __CUDA_ARCH__ >= 900
    __KK_METAL_INSTRUCTIONS("bf16")
#else
    static constexpr bool has_arithmetic = false;
#endif

#if !defined(__KERNELKIT_CPU__) && __CUDA_ARCH__ >= 800
    static constexpr bool has_fma = true;
    static __KK_METAL_FUNCTION ushort fma(ushort a, ushort b, ushort c) {
        asm("fma.rn.bf16 %0, %1, %2, %3;" : "=h"(a) : "h"(a), "h"(b), "h"(c));
        return a;
    }
    static __KK_METAL_FUNCTION ushort narrow_quickly(float value) {
        ushort bits;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        return bits;
    }
#else
    static constexpr bool has_fma = false;
    static __KK_METAL_FUNCTION ushort narrow_quickly(float value) { return narrow_exactly(value); }
#endif

    static __KK_METAL_FUNCTION constexpr ushort narrow_exactly(float value) {
        uint bits = __builtin_bit_cast(uint, value);
        return ushort((bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }

    // The digits that a float has no room for become one sticky bit, or the integer would be rounded twice.
    template <class T> static __KK_METAL_FUNCTION constexpr float without_rounding(T value) {
        using Unsigned = _If<sizeof(T) == 8, ulong, uint>;
        Unsigned magnitude = value < 0 ? 0 - Unsigned(value) : Unsigned(value);
        int dropped = ulong(magnitude) >> 52 ? 42 : ulong(magnitude) >> 38 ? 28 : magnitude >> 24 ? 14 : 0;
        Unsigned mask = (Unsigned(1) << dropped) - 1;
        float kept = float((magnitude | ((magnitude & mask) + mask)) & ~mask);
        return value < 0 ? -kept : kept;
    }

    static __KK_METAL_FUNCTION constexpr float widen(ushort bits) {
        return __builtin_bit_cast(float, uint(bits) << 16);
    }
    template <class T> static __KK_METAL_FUNCTION constexpr ushort narrow(T value) {
        if constexpr (__kind<T> == _Integer && sizeof(T) > 2) return narrow(without_rounding(value));
        else if (__builtin_is_constant_evaluated()) return narrow_exactly(float(value));
        else return narrow_quickly(float(value));
    }
};

__KK_METAL_NARROW_FLOAT(bfloat);

}  // namespace __kk_metal::metal

namespace __kk_metal {
using metal::bfloat;
}
