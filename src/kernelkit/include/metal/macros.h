// The macros of <metal_stdlib>. This file is Metal, and is read by the translator's preprocessor.

#define __METAL_STDLIB
#define METAL_FUNC inline
#define METAL_INTERNAL static
#define NULL nullptr
#define assert(...) ((void)0)

#define __METAL_FAST_MATH__ true
#define __METAL_PRECISE_MATH__ false
#define __METAL_MAYBE_FAST_MATH__ false

#define INFINITY __builtin_bit_cast(float, 0x7f800000u)
#define NAN __builtin_bit_cast(float, 0x7fc00000u)
#define HUGE_VALF INFINITY
#define HUGE_VALH half(INFINITY)
#define HUGE_VALBF bfloat(INFINITY)
#define MAXFLOAT FLT_MAX
#define MAXHALF HALF_MAX
#define MAXBFLOAT BFLT_MAX
#define FP_ILOGB0 INT_MIN
#define FP_ILOGBNAN INT_MIN

#define FLT_RADIX 2
#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define FLT_MAX_10_EXP 38
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MIN_EXP (-125)
#define FLT_MAX 3.402823466e+38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-7f

#define HALF_RADIX 2
#define HALF_DIG 3
#define HALF_MANT_DIG 11
#define HALF_MAX_10_EXP 4
#define HALF_MAX_EXP 16
#define HALF_MIN_10_EXP (-4)
#define HALF_MIN_EXP (-13)
#define HALF_MAX 65504.0h
#define HALF_MIN 6.103515625e-5h
#define HALF_EPSILON 9.765625e-4h

#define BFLT_RADIX 2
#define BFLT_DIG 2
#define BFLT_MANT_DIG 8
#define BFLT_MAX_10_EXP 38
#define BFLT_MAX_EXP 128
#define BFLT_MIN_10_EXP (-37)
#define BFLT_MIN_EXP (-125)
#define BFLT_MAX 3.38953139e+38bf
#define BFLT_MIN 1.175494351e-38bf
#define BFLT_EPSILON 7.8125e-3bf

#define M_E_F 2.718281828459f
#define M_LOG2E_F 1.442695040889f
#define M_LOG10E_F 0.434294481903f
#define M_LN2_F 0.693147180560f
#define M_LN10_F 2.302585092994f
#define M_PI_F 3.141592653590f
#define M_PI_2_F 1.570796326795f
#define M_PI_4_F 0.785398163397f
#define M_1_PI_F 0.318309886184f
#define M_2_PI_F 0.636619772368f
#define M_2_SQRTPI_F 1.128379167096f
#define M_SQRT2_F 1.414213562373f
#define M_SQRT1_2_F 0.707106781187f

#define M_E_H 2.718281828459h
#define M_LOG2E_H 1.442695040889h
#define M_LOG10E_H 0.434294481903h
#define M_LN2_H 0.693147180560h
#define M_LN10_H 2.302585092994h
#define M_PI_H 3.141592653590h
#define M_PI_2_H 1.570796326795h
#define M_PI_4_H 0.785398163397h
#define M_1_PI_H 0.318309886184h
#define M_2_PI_H 0.636619772368h
#define M_2_SQRTPI_H 1.128379167096h
#define M_SQRT2_H 1.414213562373h
#define M_SQRT1_2_H 0.707106781187h

#define M_E_BF 2.718281828459bf
#define M_LOG2E_BF 1.442695040889bf
#define M_LOG10E_BF 0.434294481903bf
#define M_LN2_BF 0.693147180560bf
#define M_LN10_BF 2.302585092994bf
#define M_PI_BF 3.141592653590bf
#define M_PI_2_BF 1.570796326795bf
#define M_PI_4_BF 0.785398163397bf
#define M_1_PI_BF 0.318309886184bf
#define M_2_PI_BF 0.636619772368bf
#define M_2_SQRTPI_BF 1.128379167096bf
#define M_SQRT2_BF 1.414213562373bf
#define M_SQRT1_2_BF 0.707106781187bf

#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define UCHAR_MAX 255
#define CHAR_MAX SCHAR_MAX
#define CHAR_MIN SCHAR_MIN
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define UINT_MAX 4294967295u
#define LONG_MAX 9223372036854775807l
#define LONG_MIN (-9223372036854775807l - 1)
#define ULONG_MAX 18446744073709551615ul

#define INT8_MAX SCHAR_MAX
#define INT8_MIN SCHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
#define PTRDIFF_MAX LONG_MAX
#define PTRDIFF_MIN LONG_MIN

#define _disjunction disjunction
#define _numeric_limits_impl numeric_limits
#define __metal_simd_broadcast ::metal::simd_broadcast
#define __metal_simd_max ::metal::simd_max
#define __metal_simd_min ::metal::simd_min
#define __metal_simd_sum ::metal::simd_sum
#define __metal_simd_product ::metal::simd_product
#define __metal_simd_and ::metal::simd_and
#define __metal_simd_or ::metal::simd_or
#define __metal_simd_xor ::metal::simd_xor
#define __metal_simd_prefix_exclusive_product ::metal::simd_prefix_exclusive_product
#define __metal_simd_prefix_exclusive_sum ::metal::simd_prefix_exclusive_sum
#define __metal_simd_prefix_inclusive_product ::metal::simd_prefix_inclusive_product
#define __metal_simd_prefix_inclusive_sum ::metal::simd_prefix_inclusive_sum
#define __metal_simd_shuffle ::metal::simd_shuffle
#define __metal_simd_shuffle_and_fill_down ::metal::simd_shuffle_and_fill_down
#define __metal_simd_shuffle_and_fill_up ::metal::simd_shuffle_and_fill_up
#define __metal_simd_shuffle_down ::metal::simd_shuffle_down
#define __metal_simd_shuffle_up ::metal::simd_shuffle_up
#define __metal_simd_shuffle_xor ::metal::simd_shuffle_xor
#define __metal_simd_shuffle_rotate_down ::metal::simd_shuffle_rotate_down
#define __metal_simd_shuffle_rotate_up ::metal::simd_shuffle_rotate_up
#define __metal_get_simdgroup_size(type) ushort(32)
#define __metal_get_thread_index_in_simdgroup(type) ushort(_Lanes::own())
