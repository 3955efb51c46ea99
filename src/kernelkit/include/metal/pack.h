// Vectors as normalised integers in one word, the first component in the lowest bits.
// Declares: pack_float_to_unorm4x8 unpack_unorm4x8_to_float pack_float_to_snorm4x8 unpack_snorm4x8_to_float
// Declares: pack_float_to_unorm2x16 unpack_unorm2x16_to_float pack_float_to_snorm2x16 unpack_snorm2x16_to_float
// Declares: pack_float_to_unorm10a2 unpack_unorm10a2_to_float pack_float_to_snorm10a2 unpack_snorm10a2_to_float
// Declares: pack_float_to_unorm565 unpack_unorm565_to_float pack_half_to_unorm4x8 unpack_unorm4x8_to_half
// Declares: pack_half_to_snorm4x8 unpack_snorm4x8_to_half pack_half_to_unorm2x16 unpack_unorm2x16_to_half
// Declares: pack_half_to_snorm2x16 unpack_snorm2x16_to_half pack_half_to_unorm10a2 unpack_unorm10a2_to_half
// Declares: pack_half_to_snorm10a2 unpack_snorm10a2_to_half pack_half_to_unorm565 unpack_unorm565_to_half
// Declares: pack_float_to_srgb_unorm4x8 unpack_unorm4x8_srgb_to_float pack_half_to_srgb_unorm4x8
// Declares: unpack_unorm4x8_srgb_to_half
#pragma once

#include "half.h"
#include "vector.h"

namespace __kk_metal::metal {
namespace __detail {

template <bool is_signed, int... widths> struct _Normalised {
    static constexpr int count = sizeof...(widths);
    using Floats = vec<float, count>;

    static __KK_METAL_FUNCTION float scale(int width) { return float((1 << (width - is_signed)) - 1); }

    static __KK_METAL_FUNCTION uint encode(float value, int width) {
        float clamped = value != value ? 0 : ::fminf(::fmaxf(value, is_signed ? -1.0f : 0.0f), 1.0f);
        return uint(int(::rintf(clamped * scale(width)))) & ((1u << width) - 1);
    }
    static __KK_METAL_FUNCTION float decode(uint bits, int width) {
        int field = int(_If<is_signed, int, uint>(bits << (32 - width)) >> (32 - width));
        return ::fmaxf(float(field) / scale(width), -1.0f);
    }

    static __KK_METAL_FUNCTION uint pack(Floats values) {
        uint word = 0;
        int i = 0, offset = 0;
        ((word |= encode(values[i++], widths) << offset, offset += widths), ...);
        return word;
    }
    static __KK_METAL_FUNCTION Floats unpack(uint word) {
        Floats values;
        int i = 0;
        ((values[i++] = decode(word, widths), word >>= widths), ...);
        return values;
    }
};

// Alpha stays linear.
template <class Linear> struct _Srgb : Linear {
    using typename Linear::Floats;

    static float to_gamma(float x) { return x < 0.0031308f ? 12.92f * x : 1.055f * ::powf(x, 1 / 2.4f) - 0.055f; }
    static float to_linear(float x) { return x <= 0.04045f ? x / 12.92f : ::powf((x + 0.055f) / 1.055f, 2.4f); }

    static __KK_METAL_FUNCTION uint pack(Floats v) {
        return Linear::pack(Floats(to_gamma(v.x), to_gamma(v.y), to_gamma(v.z), v.w));
    }
    static __KK_METAL_FUNCTION Floats unpack(uint word) {
        Floats v = Linear::unpack(word);
        return Floats(to_linear(v.x), to_linear(v.y), to_linear(v.z), v.w);
    }
};

}  // namespace __detail

#define __KK_METAL_PACKING_OF(T, to, from, Word, N, ...)                                                             \
    template <class Format = __detail::__VA_ARGS__> __KK_METAL_FUNCTION Word pack_##T##_to_##to(vec<T, N> values) {  \
        return Word(Format::pack(typename Format::Floats(values)));                                                  \
    }                                                                                                                \
    template <class Format = __detail::__VA_ARGS__> __KK_METAL_FUNCTION vec<T, N> unpack_##from##_to_##T(Word word) { \
        return vec<T, N>(Format::unpack(word));                                                                      \
    }
#define __KK_METAL_PACKING(...) __KK_METAL_PACKING_OF(float, __VA_ARGS__) __KK_METAL_PACKING_OF(half, __VA_ARGS__)
__KK_METAL_PACKING(unorm4x8, unorm4x8, uint, 4, _Normalised<false, 8, 8, 8, 8>)
__KK_METAL_PACKING(snorm4x8, snorm4x8, uint, 4, _Normalised<true, 8, 8, 8, 8>)
__KK_METAL_PACKING(unorm2x16, unorm2x16, uint, 2, _Normalised<false, 16, 16>)
__KK_METAL_PACKING(snorm2x16, snorm2x16, uint, 2, _Normalised<true, 16, 16>)
__KK_METAL_PACKING(unorm10a2, unorm10a2, uint, 4, _Normalised<false, 10, 10, 10, 2>)
__KK_METAL_PACKING(snorm10a2, snorm10a2, uint, 4, _Normalised<true, 10, 10, 10, 2>)
__KK_METAL_PACKING(unorm565, unorm565, ushort, 3, _Normalised<false, 5, 6, 5>)
__KK_METAL_PACKING(srgb_unorm4x8, unorm4x8_srgb, uint, 4, _Srgb<__detail::_Normalised<false, 8, 8, 8, 8>>)
#undef __KK_METAL_PACKING
#undef __KK_METAL_PACKING_OF

}  // namespace __kk_metal::metal
