"""The stand-ins for the C, C++ and CUDA headers mean the same under NVRTC and on the CPU."""

import math
from pathlib import Path

import numpy as np
import pytest
from elementwise import Table

import kernelkit as kk

STD = Path(kk.__file__).parent / "include" / "std"
STAND_INS = sorted(path.relative_to(STD).as_posix() for path in STD.rglob("*") if path.is_file())
LIBCUDACXX = ["cstdint", "cstddef", "climits", "cfloat", "cmath", "type_traits", "limits", "utility"]
PORTABLE = ["cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h", "cuComplex.h", "math_constants.h", "vector_types.h"]
PORTABLE += ["vector_functions.h", *(f"cuda/std/{name}" for name in [*LIBCUDACXX, "array", "complex"])]
NVIDIA_ONLY = ["mma.h", "cooperative_groups.h", "cooperative_groups/reduce.h", "cooperative_groups/scan.h"]
NVIDIA_ONLY += ["cub/block/block_reduce.cuh", "cub/block/block_scan.cuh"]

# The names that kernels most often define as macros before they include anything.
COMMON_MACROS = "".join(f"#define {name} 4 +\n" for name in "ABCDHKMNTUVabcikn")

FACTS = """
#define SAME(...) static_assert(std::is_same_v<__VA_ARGS__>)
#define TYPE_OF(type, ...) SAME(type, decltype(__VA_ARGS__))

SAME(int64_t, long long);
SAME(std::uintptr_t, unsigned long long);
SAME(std::int8_t, signed char);
SAME(ulong, size_t);
static_assert(INT64_MIN == -INT64_MAX - 1 && UINT64_C(1) << 63 == 1ull + INT64_MAX && SIZE_MAX == ~0ul);
static_assert(INT_MIN == -2147483648ll && UINT_MAX == ~0u && CHAR_MIN == -128 && USHRT_MAX == 65535);
static_assert(offsetof(float4, z) == 8 && alignof(CUtensorMap) == 128 && sizeof(CUtensorMap) == 128);
static_assert(INFINITY > FLT_MAX && -HUGE_VAL < -DBL_MAX && 1 + FLT_EPSILON > 1);

// A wrong overload changes the precision silently.
TYPE_OF(float, sqrt(1.f));
TYPE_OF(float, pow(1.f, 2));
TYPE_OF(float, fmax(1.f, 0));
TYPE_OF(double, std::fmax(1.f, 0));
TYPE_OF(double, sqrt(2));
TYPE_OF(double, pow(1.f, 2.0));
TYPE_OF(double, std::pow(2, 3));
TYPE_OF(double, min(1.f, 2.0));
TYPE_OF(double, norm3d(1.f, 1.f, 1.f));
TYPE_OF(unsigned, max(1, 2u));
TYPE_OF(float, std::abs(1.f));
TYPE_OF(long, std::abs(1l));

enum class Small : short {};
struct Base {};
struct Derived : Base {};
SAME(std::decay_t<const int (&)[3]>, const int*);
SAME(std::decay_t<const float&>, float);
SAME(std::remove_pointer_t<const int* const>, const int);
SAME(std::make_unsigned_t<const long>, const unsigned long);
SAME(std::make_signed_t<char>, signed char);
SAME(std::common_type_t<short, int, float>, float);
SAME(std::underlying_type_t<Small>, short);
SAME(std::conditional_t<false, int, std::enable_if_t<true, char>>, char);
SAME(std::make_index_sequence<5>, std::index_sequence<0, 1, 2, 3, 4>);
static_assert(std::is_integral_v<const bool> && !std::is_integral_v<Small> && std::is_enum_v<Small>);
static_assert(std::is_signed_v<float> && std::is_unsigned_v<bool> && !std::is_unsigned_v<float2>);
static_assert(std::is_convertible_v<Derived*, Base*> && !std::is_convertible_v<Base*, Derived*>);
static_assert(std::is_base_of_v<Base, Derived> && !std::is_const_v<const int*> && std::is_pointer_v<int*>);
static_assert(std::disjunction_v<std::false_type, std::true_type> && !std::conjunction_v<std::false_type>);
static_assert(std::min({3, 1, 2}) == 1 && std::max(1, 2) == 2 && std::clamp(7, 0, 5) == 5);
static_assert(std::make_pair(1, 2.f) < std::make_pair(1, 3.f));

// These have only the conversions that NVIDIA gives them.
template <class _Tp, class = void> constexpr bool adds_to_float = false;
template <class _Tp> constexpr bool adds_to_float<_Tp, std::void_t<decltype(_Tp() + 1.f)>> = true;
static_assert(adds_to_float<int> && !adds_to_float<half> && !adds_to_float<nv_bfloat16>);
static_assert(std::is_convertible_v<double, half> && !std::is_convertible_v<half, nv_bfloat16>);
static_assert(!std::is_convertible_v<float, __nv_fp8_e4m3> && !std::is_convertible_v<float, half2>);
static_assert(sizeof(half2) == 4 && alignof(nv_bfloat162) == 4 && alignof(__nv_fp8x4_e5m2) == 4);
static_assert(dim3(uint3{1, 2, 3}).z == 3 && uint3(dim3(5)).y == 1);
"""

RUN_TIME = """
template <class _Tp> __device__ int through_every_cache_hint(_Tp* place, _Tp value) {
    __stwb(place, value);
    __stcg(place + 1, __ldca(place));
    __stcs(place + 2, __ldcg(place + 1));
    __stwt(place + 3, __ldcv(place + 2));
    return __ldlu(place + 3);
}
__global__ void use(const int2* in, int* out) {
    cuda::std::array<int, 2> values = {__ldg(in).x, __ldcs(in).y};
    auto& [first, second] = values;
    std::swap(first, second);
    out[4] = through_every_cache_hint(out, values.front());
    out[5] = cuda::std::get<1>(values);
}
"""


def includes(headers):
    return "".join(f"#include <{header}>\n" for header in headers)


def vector_facts():
    """CUDA's rule: two or four elements are aligned to their size, up to 16 bytes; others to one element."""
    sizes = {"char": 1, "short": 2, "int": 4, "long": 8, "longlong": 8}
    sizes |= {f"u{name}": size for name, size in sizes.items()} | {"float": 4, "double": 8}
    layouts = {}
    for name, size in sizes.items():
        for count in (1, 2, 3, 4):
            layouts[f"{name}{count}"] = count, size, size if count % 2 else min(16, count * size)
        if size == 8:
            layouts |= {f"{name}4_{alignment}a": (4, size, alignment) for alignment in (16, 32)}
    facts = ""
    for name, (count, size, alignment) in layouts.items():
        facts += f"static_assert(sizeof({name}) == {count * size} && alignof({name}) == {alignment});\n"
        if "long4_" not in name:  # NVRTC 13.0 has the types but not their functions
            facts += f"TYPE_OF({name}, make_{name}({', '.join('1' * count)}));\n"
    return facts


def test_headers_declare_what_the_standard_and_cuda_say(device):
    source = includes(PORTABLE + STAND_INS) + FACTS + vector_facts() + RUN_TIME
    out = np.zeros(6, np.int32)
    kk.kernel(source)(np.array([3, 7], np.int32), out, threads=1, block=1, device=device)
    assert out.tolist() == [7, 7, 7, 7, 7, 3]


def test_headers_survive_the_macros_of_a_user():
    source = COMMON_MACROS + includes(STAND_INS + PORTABLE) + "__global__ void fill(half* p) { *p = 2; }"
    out = np.zeros(1, np.float16)
    kk.kernel(source)(out, threads=1, block=1, device="cpu")
    assert out[0] == 2


@pytest.mark.parametrize("stand_ins_first", [True, False])
def test_stand_ins_coexist_with_the_headers_of_nvidia(stand_ins_first):
    theirs = PORTABLE + NVIDIA_ONLY
    headers = STAND_INS + theirs if stand_ins_first else theirs + STAND_INS
    source = includes(headers) + FACTS + vector_facts() + RUN_TIME
    assert ".entry" in kk.kernel(source).compile("sm_90").ptx


def test_a_name_that_cuda_leaves_free_is_free_on_the_cpu():
    names = ["index", "time", "gamma", "signal", "read", "random", "div", "uint", "int64_t", "fesetround"]
    source = "".join(f"struct {name} {{ int x; }};\n{name} the_{name};\n" for name in names)
    out = np.zeros(1, np.float32)
    kk.kernel(source + "__global__ void f(float* p) { *p = __fadd_ru(*p, 1); }")(out, threads=1, block=1, device="cpu")
    assert out[0] == 1


def test_limits_and_constants_have_their_values(device):
    headers = [
        "limits",
        "cfloat",
        "cmath",
        "cuda_fp16.h",
        "cuda_bf16.h",
        "math_constants.h",
        "cuda/std/limits",
    ]
    cases = Table({"unused": np.zeros(1, np.int32)}, includes(headers))
    integers = {"signed char": "i1", "unsigned short": "u2", "int": "i4", "long": "i8", "size_t": "u8"}
    for name, dtype in integers.items():
        info = np.iinfo(dtype)
        for limit, value in {"min": info.min, "lowest": info.min, "max": info.max}.items():
            cases.add(f"std::numeric_limits<{name}>::{limit}()", np.array(value, dtype))
        cases.add(f"std::numeric_limits<{name}>::digits10", np.int32(len(str(info.max)) - 1))

    for name, dtype, prefix in [("float", "f4", "FLT"), ("double", "f8", "DBL"), ("half", "f2", None)]:
        info, limits = np.finfo(dtype), f"{'' if prefix else 'cuda::'}std::numeric_limits<{name}>"
        values = {"max": info.max, "min": info.smallest_normal, "epsilon": info.eps}
        values |= {"denorm_min": info.smallest_subnormal, "lowest": info.min, "infinity": np.inf}
        for limit, value in values.items():
            cases.add(f"{limits}::{limit}()", np.array(value, dtype))
        cases.add(f"{limits}::quiet_NaN()", np.array(np.nan, dtype), any_nan=True)
        counts = {"digits": info.nmant + 1, "digits10": info.precision, "max_exponent": info.maxexp}
        counts["min_exponent"] = info.minexp + 1
        counts["min_exponent10"] = math.ceil(math.log10(info.smallest_normal))
        counts["max_exponent10"] = math.floor(math.log10(info.max))
        for limit, count in counts.items():
            cases.add(f"{limits}::{limit}", np.int32(count))
        for macro, value in zip(["MAX", "MIN", "EPSILON", "TRUE_MIN"], values.values(), strict=False):
            if prefix:
                cases.add(f"{prefix}_{macro}", value)
    cases.add("cuda::std::numeric_limits<nv_bfloat16>::lowest()", np.uint16(0xFF7F))
    cases.add("CUDART_MAX_NORMAL_BF16", np.uint16(0x7F7F))
    cases.add("CUDART_ONE_FP16", np.float16(1))
    cases.add("CUDART_NAN_F", np.uint32(0x7FFFFFFF))

    for posix, cuda, value in [
        ("PI", "PI", math.pi),
        ("PI_2", "PIO2", math.pi / 2),
        ("PI_4", "PIO4", math.pi / 4),
        ("2_PI", "2_OVER_PI", 2 / math.pi),
        ("LN2", "LN2", math.log(2)),
        ("LN10", "LNT", math.log(10)),
        ("LOG2E", "L2E", math.log2(math.e)),
        ("LOG10E", "LGE", math.log10(math.e)),
        ("SQRT2", "SQRT_TWO", math.sqrt(2)),
        ("SQRT1_2", "SQRT_HALF", math.sqrt(0.5)),
    ]:
        cases.add(f"M_{posix}", value)
        cases.add(f"CUDART_{cuda}", value)
        cases.add(f"CUDART_{cuda}_F", np.float32(value))
    cases.check(device)
