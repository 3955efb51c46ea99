// Apple's standard library lacks these for bfloat, and the shuffles also for bool, 64-bit integers and complex64_t.
#pragma once

#define KK_OF_1(name) \
    inline bfloat name(bfloat x) { return bfloat(name(float(x))); }
#define KK_OF_2(name) \
    inline bfloat name(bfloat x, bfloat y) { return bfloat(name(float(x), float(y))); }
#define KK_OF_3(name) \
    inline bfloat name(bfloat x, bfloat y, bfloat z) { return bfloat(name(float(x), float(y), float(z))); }

// clang-format off
#define KK_BFLOAT_MATH                                                                                               \
    KK_OF_1(abs) KK_OF_1(acos) KK_OF_1(acosh) KK_OF_1(asin) KK_OF_1(asinh) KK_OF_1(atan) KK_OF_1(atanh)              \
    KK_OF_1(ceil) KK_OF_1(cos) KK_OF_1(cosh) KK_OF_1(cospi) KK_OF_1(exp) KK_OF_1(exp10) KK_OF_1(exp2) KK_OF_1(fabs)  \
    KK_OF_1(floor) KK_OF_1(fract) KK_OF_1(log) KK_OF_1(log10) KK_OF_1(log2) KK_OF_1(rint) KK_OF_1(round)             \
    KK_OF_1(rsqrt) KK_OF_1(sin) KK_OF_1(sinh) KK_OF_1(sinpi) KK_OF_1(sqrt) KK_OF_1(tan) KK_OF_1(tanh) KK_OF_1(tanpi) \
    KK_OF_1(trunc) KK_OF_2(atan2) KK_OF_2(divide) KK_OF_2(fdim) KK_OF_2(fmax) KK_OF_2(fmin) KK_OF_2(fmod)            \
    KK_OF_2(max) KK_OF_2(min) KK_OF_2(nextafter) KK_OF_2(pow) KK_OF_2(powr) KK_OF_3(fma) KK_OF_3(fmax3)              \
    KK_OF_3(fmedian3) KK_OF_3(fmin3) KK_OF_3(max3) KK_OF_3(median3) KK_OF_3(min3)                                    \
    inline bfloat frexp(bfloat x, thread int& exponent) { return bfloat(frexp(float(x), exponent)); }                \
    inline bfloat ldexp(bfloat x, int exponent) { return bfloat(ldexp(float(x), exponent)); }

// `in` converts a `T` to a type that Apple can shuffle, and `out` converts it back.
#define KK_SHUFFLE(name, T, in, out) \
    inline T name(T value, ushort lane) { return out(metal::name(in(value), lane)); }
#define KK_FILLING_SHUFFLE(name, T, in, out) \
    inline T name(T value, T filling, ushort delta) { return out(metal::name(in(value), in(filling), delta)); }
#define KK_SHUFFLES(...)                                                                  \
    KK_SHUFFLE(simd_shuffle, __VA_ARGS__) KK_SHUFFLE(simd_shuffle_up, __VA_ARGS__)        \
    KK_SHUFFLE(simd_shuffle_down, __VA_ARGS__) KK_FILLING_SHUFFLE(simd_shuffle_and_fill_up, __VA_ARGS__)

namespace metal {

KK_BFLOAT_MATH
namespace fast { KK_BFLOAT_MATH }
namespace precise { KK_BFLOAT_MATH }

KK_OF_1(simd_sum) KK_OF_1(simd_product) KK_OF_1(simd_max) KK_OF_1(simd_min)
KK_OF_1(simd_prefix_inclusive_sum) KK_OF_1(simd_prefix_inclusive_product)
KK_OF_1(simd_prefix_exclusive_sum) KK_OF_1(simd_prefix_exclusive_product)

#define KK_AS_BITS bfloat, as_type<ushort>, as_type<bfloat>
#define KK_EXPANDED(macro, ...) macro(__VA_ARGS__)
KK_SHUFFLES(KK_AS_BITS)
KK_EXPANDED(KK_SHUFFLE, simd_broadcast, KK_AS_BITS)
KK_EXPANDED(KK_SHUFFLE, simd_shuffle_xor, KK_AS_BITS)
KK_EXPANDED(KK_SHUFFLE, simd_shuffle_rotate_up, KK_AS_BITS)
KK_EXPANDED(KK_SHUFFLE, simd_shuffle_rotate_down, KK_AS_BITS)
KK_EXPANDED(KK_FILLING_SHUFFLE, simd_shuffle_and_fill_down, KK_AS_BITS)

}  // namespace metal

KK_SHUFFLES(bool, uint, bool)
KK_SHUFFLES(int64_t, as_type<uint2>, as_type<int64_t>)
KK_SHUFFLES(uint64_t, as_type<uint2>, as_type<uint64_t>)
#define KK_PARTS(z) float2(z.real, z.imag)
KK_SHUFFLES(complex64_t, KK_PARTS, complex64_t)
// clang-format on
