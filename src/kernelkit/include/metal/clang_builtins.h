// Those of clang's built-in functions that Metal code uses and NVRTC lacks.
// Declares: __builtin_ctz __builtin_ctzl __builtin_clz __builtin_clzl __builtin_popcount __builtin_popcountl
// Declares: __builtin_inff __builtin_huge_valf __builtin_nanf __builtin_bswap32
#pragma once

#include "core.h"

#ifndef __KERNELKIT_CPU__
namespace __kk_metal {

constexpr int __builtin_popcountl(ulong bits) {
    if (!__builtin_is_constant_evaluated()) return __popcll(bits);
    return bits ? 1 + __builtin_popcountl(bits & (bits - 1)) : 0;
}
constexpr int __builtin_clzl(ulong bits) {
    if (!__builtin_is_constant_evaluated()) return __clzll(bits);
    return bits ? __builtin_clzl(bits >> 1) - 1 : 64;
}
constexpr int __builtin_ctzl(ulong bits) { return __builtin_popcountl(~bits & (bits - 1)); }
constexpr int __builtin_popcount(uint bits) { return __builtin_popcountl(bits); }
constexpr int __builtin_clz(uint bits) { return __builtin_clzl(bits) - 32; }
constexpr int __builtin_ctz(uint bits) { return __builtin_popcount(~bits & (bits - 1)); }
constexpr uint __builtin_bswap32(uint x) { return x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24; }

constexpr float __builtin_inff() { return __builtin_bit_cast(float, 0x7f800000u); }
constexpr float __builtin_huge_valf() { return __builtin_inff(); }
constexpr float __builtin_nanf(const char*) { return __builtin_bit_cast(float, 0x7fc00000u); }

}  // namespace __kk_metal
#endif
