// char1 to double4 with CUDA's sizes and alignments, their make_ functions, and dim3.
#pragma once

#define __KK_VECTOR4(name, T, alignment)                                                                     \
    struct alignas(alignment) name { T x, y, z, w; };                                                        \
    inline name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }

#define __KK_VECTORS(name, T)                                                                                \
    struct name##1 { T x; };                                                                                 \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                                       \
    struct name##3 { T x, y, z; };                                                                           \
    inline name##1 make_##name##1(T x) { return {x}; }                                                       \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                               \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                                       \
    __KK_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

#define __KK_WIDE_VECTORS(name, T)                                                                           \
    __KK_VECTORS(name, T)                                                                                    \
    __KK_VECTOR4(name##4_16a, T, 16)                                                                         \
    __KK_VECTOR4(name##4_32a, T, 32)

__KK_VECTORS(char, signed char)
__KK_VECTORS(uchar, unsigned char)
__KK_VECTORS(short, short)
__KK_VECTORS(ushort, unsigned short)
__KK_VECTORS(int, int)
__KK_VECTORS(uint, unsigned)
__KK_VECTORS(float, float)
__KK_WIDE_VECTORS(long, long)
__KK_WIDE_VECTORS(ulong, unsigned long)
__KK_WIDE_VECTORS(longlong, long long)
__KK_WIDE_VECTORS(ulonglong, unsigned long long)
__KK_WIDE_VECTORS(double, double)

#undef __KK_WIDE_VECTORS
#undef __KK_VECTORS
#undef __KK_VECTOR4

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned vx = 1, unsigned vy = 1, unsigned vz = 1) : x(vx), y(vy), z(vz) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
