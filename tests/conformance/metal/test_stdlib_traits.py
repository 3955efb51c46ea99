"""Metal's type traits, numeric limits and constants."""

import math

import ml_dtypes
import numpy as np
from stdlib_table import INTEGERS, REALS, MetalTable, rounded

TRUE = """
is_floating_point_v<half> && is_floating_point_v<const bfloat> && is_floating_point<float>::value
is_integral_v<bool> && is_integral_v<const ulong> && !is_integral_v<half> && !is_integral_v<Colour>
is_arithmetic_v<half> && !is_arithmetic_v<Empty> && !is_arithmetic_v<thread int&> && !is_arithmetic_v<void>
is_signed_v<char> && is_signed_v<half> && !is_signed_v<uint> && !is_signed_v<Empty>
is_unsigned_v<uchar> && is_unsigned_v<bool> && !is_unsigned_v<float>
is_scalar_v<half> && !is_scalar_v<float2> && is_vector_v<float2> && !is_vector_v<float>
is_enum_v<Colour> && is_class_v<Empty> && !is_class_v<half> && is_void_v<void>
is_pointer_v<device float*> && is_reference_v<thread int&> && is_array_v<int[2]> && !is_pointer_v<int>
is_const_v<const int> && !is_const_v<int> && is_volatile_v<volatile int>
is_same_v<int64_t, long> && is_same_v<vec<float, 4>, metal::float4> && !is_same_v<int, const int>
is_convertible_v<half, float> && is_convertible_v<int, half> && is_convertible_v<float, half>
!is_convertible_v<Empty, half> && !is_convertible_v<half, bfloat> && !is_convertible_v<float, bfloat>
is_same_v<conditional_t<true, int, half>, int> && is_same_v<enable_if_t<true>, void>
is_same_v<remove_cv_t<const volatile half>, half> && !is_reference_v<remove_reference_t<thread int&>>
is_same_v<remove_addrspace_t<int>, int> && is_same_v<remove_extent_t<int[2]>, int>
is_same_v<make_unsigned_t<char>, uchar> && is_same_v<make_signed_t<ulong>, long>
is_same_v<make_scalar_t<half3>, half> && vec_elements<half3>::value == 3
conjunction<true_type, bool_constant<true>>::value && !conjunction<false_type, Empty>::value
disjunction<false_type, true_type>::value && negation<false_type>::value && integral_constant<int, 3>::value == 3
extent<int[2][3], 1>::value == 3 && rank<int[2][3]>::value == 2
numeric_limits<Empty>::max() == 42
make_uniform(6) / uniform<int>(make_uniform(2)) == 3
CHAR_BIT == 8 && INT_MIN == numeric_limits<int>::min() && UINT_MAX == numeric_limits<uint>::max()
LONG_MIN == numeric_limits<long>::min() && UINT64_MAX == numeric_limits<ulong>::max()
""".strip().splitlines()

TYPES = """
enum Colour { red };
struct Empty {};
namespace metal { template <> struct numeric_limits<Empty> { static constexpr int max() { return 42; } }; }
constant float lowest = -INFINITY;
constant half largest = numeric_limits<half>::max();
"""

CONSTANTS = {"E": math.e, "LOG2E": 1 / math.log(2), "LOG10E": 1 / math.log(10), "LN2": math.log(2)}
CONSTANTS |= {"LN10": math.log(10), "PI": math.pi, "PI_2": math.pi / 2, "PI_4": math.pi / 4, "1_PI": 1 / math.pi}
CONSTANTS |= {"2_PI": 2 / math.pi, "2_SQRTPI": 2 / math.pi**0.5, "SQRT2": 2**0.5, "SQRT1_2": 0.5**0.5}


def test_traits(device):
    cases = MetalTable({"unused": np.zeros(1, np.int32)}, TYPES)
    for expression in TRUE:
        cases.add(expression, True)
    cases.add("lowest", np.float32(-np.inf))
    cases.add("largest", np.float16(65504))
    cases.check(device)


def test_limits_and_constants(device):
    cases = MetalTable({"unused": np.zeros(1, np.int32)})
    for name, dtype in INTEGERS.items():
        info = np.iinfo(dtype)
        for function, value in {"min": info.min, "lowest": info.min, "max": info.max}.items():
            cases.add(f"numeric_limits<{name}>::{function}()", dtype.type(value))
        cases.add(f"numeric_limits<{name}>::digits", np.int32(info.max.bit_length()))
    for name, prefix, suffix in (("float", "FLT", "F"), ("half", "HALF", "H"), ("bfloat", "BFLT", "BF")):
        dtype, info = REALS[name], ml_dtypes.finfo(REALS[name])
        values = {"min": info.smallest_normal, "max": info.max, "epsilon": info.eps}
        for function, value in values.items():
            cases.add(f"{prefix}_{function.upper()}", dtype.type(value))
        for function, value in (values | {"lowest": info.min, "infinity": np.inf, "quiet_NaN": np.nan}).items():
            cases.add(f"numeric_limits<{name}>::{function}()", dtype.type(value))
        for member, macro, value in (
            ("digits", "MANT_DIG", info.nmant + 1),
            ("digits10", "DIG", int(info.nmant * math.log10(2))),
            ("min_exponent", "MIN_EXP", info.minexp + 1),
            ("max_exponent", "MAX_EXP", info.maxexp),
            ("min_exponent10", "MIN_10_EXP", math.ceil(math.log10(info.smallest_normal))),
            ("max_exponent10", "MAX_10_EXP", math.floor(math.log10(info.max))),
        ):
            cases.add(f"numeric_limits<{name}>::{member}", np.int32(value))
            cases.add(f"{prefix}_{macro}", np.int32(value))
        for constant, value in CONSTANTS.items():
            cases.add(f"M_{constant}_{suffix}", rounded(value, dtype))
    cases.add("HUGE_VALH", np.float16(np.inf))
    cases.add("NAN", np.float32(np.nan))
    cases.check(device)
