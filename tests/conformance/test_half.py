"""cuda_fp16.h, cuda_bf16.h and cuda_fp8.h give the same bits on every device."""

import operator

import ml_dtypes
import numpy as np
import pytest
from elementwise import Table, bits, random_bits, table
from exact_arithmetic import (
    INTEGERS,
    MODES,
    extremum,
    integer_inputs,
    operand_triples,
    round_doubles,
    round_rationals,
    special_values,
    sum_of_products,
    to_integers,
    with_gpu_nan,
)

import kernelkit as kk

FORMATS = {"half": np.float16, "bfloat16": ml_dtypes.bfloat16}
CASTS = {"char": "i1", "unsigned char": "u1", "short": "i2", "unsigned": "u4", "int": "i4", "long": "i8"}
FP8 = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


def prelude(name):
    scalar = "__half" if name == "half" else "__nv_bfloat16"
    return f"#include <cuda_bf16.h>\nusing H = {scalar};\nusing H2 = {scalar}2;\n"


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(1 << 8 * size).astype(f"u{size}").view(dtype)


def pair(low, high):
    return np.stack([bits(low), bits(high)], axis=1).view(f"u{2 * low.itemsize}").ravel()


def around_ties(dtype, wide):
    """Every value of a narrow type, every tie between two, and the nearest `wide` numbers to each."""
    values = every_value(dtype).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    past = 2 * values[-1] - values[-2]
    values = np.concatenate([[-past], values, [past]])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2]).astype(wide)
    beside = [np.nextafter(points, wide(direction)) for direction in (-np.inf, np.inf)]
    noise = random_bits(np.random.default_rng(0), wide, 2000)
    return np.concatenate([special_values(wide), points, *beside, noise])


@table
def of_every_value(name):
    dtype = FORMATS[name]
    h = every_value(dtype)
    x = h.astype(np.float64)
    cases = Table({"h": h}, prelude(name))

    # A bfloat16 is widened by a shift, so its NaNs keep their payload.
    widened = with_gpu_nan(h.astype(np.float32)) if name == "half" else bits(h).astype(np.uint32) << 16
    for expression in (f"__{name}2float(h)", "float(h)", "__high2float(H2(H(), h))"):
        cases.add(expression, widened)
    for mode, rounder in MODES.items():
        for target, integer in INTEGERS.items():
            cases.add(f"__{name}2{target}_{mode}(h)", to_integers(h, integer, rounder))
    cases.add(f"__{name}2char_rz(h)", to_integers(h, np.int8))
    cases.add(f"__{name}2uchar_rz(h)", to_integers(h, np.uint8))
    for target, integer in CASTS.items():
        cases.add(f"({target})h", to_integers(h, integer))
    cases.add("bool(h)", x != 0)
    other, other_dtype = ("__nv_bfloat16", FORMATS["bfloat16"]) if name == "half" else ("__half", np.float16)
    cases.add(f"{other}(h)", round_doubles(x, other_dtype))
    cases.add(f"__short_as_{name}(~__{name}_as_short(h))", ~bits(h))
    cases.add(f"__ushort_as_{name}(~__{name}_as_ushort(h))", ~bits(h))
    cases.add("__hisnan(h)", np.isnan(x))
    cases.add("__hisinf(h)", np.where(np.isinf(x), np.sign(x), 0).astype(np.int32))
    cases.add("__hisnan2(H2(h, H())).x", np.isnan(x).astype(dtype))

    exact = {"__hneg": -x, "__habs": abs(x), "hceil": np.ceil(x), "hfloor": np.floor(x)}
    exact |= {"hrint": np.rint(x), "htrunc": np.trunc(x)}
    approximate = {"hsqrt": np.sqrt(x), "hrcp": 1 / x, "hrsqrt": 1 / np.sqrt(x), "hexp10": 10**x}
    for function in ("exp", "exp2", "log", "log2", "log10", "sin", "cos", "tanh"):
        approximate[f"h{function}"] = getattr(np, function)(x)
    for function, want in (exact | approximate).items():
        paired = f"{function}2" if function.startswith("__") else f"h2{function[1:]}"
        for expression in (f"{function}(h)", f"{paired}(H2(H(), h)).y"):
            cases.add(expression, round_doubles(want, dtype), ulps=None if function in exact else 1)
    return cases


@table
def from_reals(name):
    dtype = FORMATS[name]
    f, d = around_ties(dtype, np.float32), around_ties(dtype, np.float64)
    cases = Table({"f": f, "d": d}, prelude(name))
    for mode in MODES:
        cases.add(f"__float2{name}_{mode}(f)", round_doubles(f, dtype, mode))
    nearest = round_doubles(f, dtype)
    for expression in (f"__float2{name}(f)", "H(f)", "H() = f"):
        cases.add(expression, nearest)
    cases.add(f"__float2{name}2_rn(f)", pair(nearest, nearest))
    for expression in (f"__floats2{name}2_rn(f, 1)", f"__float22{name}2_rn(make_float2(f, 1))"):
        cases.add(expression, pair(nearest, np.ones_like(nearest)))

    # From a double, a NaN keeps its sign and the top of its payload, and becomes quiet.
    kept = ml_dtypes.finfo(dtype).nmant
    nan = bits(d) >> 48 & 0x8000 | bits(d) >> 52 - kept & (1 << kept) - 1 | 0x8000 - (1 << kept - 1)
    want = np.where(np.isnan(d), nan, bits(round_doubles(d, dtype))).astype(np.uint16).view(dtype)
    for expression in (f"__double2{name}(d)", "H(d)", "H() = d"):
        cases.add(expression, want)
    return cases


@table
def from_integers(name):
    cases = Table(integer_inputs(), prelude(name))
    for source in INTEGERS:
        values, index = np.unique(cases.inputs[f"{source}_in"], return_inverse=True)
        want = {mode: round_rationals(values.tolist(), FORMATS[name], mode)[index] for mode in MODES}
        for mode in MODES:
            cases.add(f"__{source}2{name}_{mode}({source}_in)", want[mode])
        cases.add(f"H({source}_in)", want["rn"])
        cases.add(f"H() = {source}_in", want["rn"])
    return cases


@table
def arithmetic(name):
    dtype = FORMATS[name]
    macros = """
    #define P H2(a, b)
    #define Q H2(b, c)
    #define R H2(c, a)
    #define AFTER(start, statement) [&] { auto v = start; statement; return v; }()
    """
    cases = Table(operand_triples(dtype, 600), prelude(name) + macros)
    a, b, c = cases.inputs.values()

    def rounded(operation):
        # Rounding a double again is harmless: it has more than twice the precision.
        return lambda *values: round_doubles(operation(*(v.astype(np.float64) for v in values)), dtype)

    def saturated(values):
        return rounded(lambda x: np.where(x > 0, np.minimum(x, 1), 0))(values)

    def add_binary(scalar, paired, reference):
        cases.add(scalar.format("a", "b"), reference(a, b))
        cases.add(paired.format("P", "Q"), pair(reference(a, b), reference(b, c)))

    for word, symbol in [("add", "+"), ("sub", "-"), ("mul", "*"), ("div", "/")]:
        reference = rounded(getattr(operator, "truediv" if word == "div" else word))
        for template in (f"{{}} {symbol} {{}}", f"AFTER({{}}, v {symbol}= {{}})"):
            add_binary(template, template, reference)
        if word == "div":
            add_binary("__hdiv({}, {})", "__h2div({}, {})", reference)
            continue
        for suffix in ("", "_rn"):
            add_binary(f"__h{word}{suffix}({{}}, {{}})", f"__h{word}2{suffix}({{}}, {{}})", reference)
        cases.add(f"__h{word}_sat(a, b)", saturated(reference(a, b)))
        cases.add(f"__h{word}2_sat(P, Q)", pair(saturated(reference(a, b)), saturated(reference(b, c))))
    plus, times, one = rounded(operator.add), rounded(operator.mul), np.ones_like(a)
    cases.add("__hadd_rn(__hmul_rn(a, b), c)", plus(times(a, b), c))
    cases.add("AFTER(a, ++v)", plus(a, one))
    cases.add("AFTER(a, v = v--)", a)
    cases.add("AFTER(P, v--)", pair(plus(a, -one), plus(b, -one)))
    cases.add("-P", pair(with_gpu_nan(-a), with_gpu_nan(-b)))

    for word in ("min", "max"):
        pick = rounded(lambda x, y, largest=word == "max": extremum(x, y, largest))
        poisoned = rounded(lambda x, y, pick=pick: np.where(np.isnan(x) | np.isnan(y), np.nan, pick(x, y)))
        add_binary(f"__h{word}({{}}, {{}})", f"__h{word}2({{}}, {{}})", pick)
        add_binary(f"__h{word}_nan({{}}, {{}})", f"__h{word}2_nan({{}}, {{}})", poisoned)

    def fma(x, y, z):
        return round_rationals(sum_of_products(x, y, z), dtype)

    low, high = fma(a, b, c), fma(b, c, a)
    relu = rounded(lambda x: np.where(x <= 0, 0, x))
    for suffix, finish in [("", with_gpu_nan), ("_sat", saturated), ("_relu", relu)]:
        cases.add(f"__hfma{suffix}(a, b, c)", finish(low))
        cases.add(f"__hfma2{suffix}(P, Q, R)", pair(finish(low), finish(high)))
    cases.add("__hcmadd(P, Q, R)", pair(fma(-b, c, low), fma(b, b, fma(a, c, a))))

    x, y, z = (values.astype(np.float64) for values in (a, b, c))
    for word, symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        holds = getattr(operator, word)
        cases.add(f"a {symbol} b", holds(x, y))
        cases.add(f"P {symbol} Q", holds(x, y) & holds(y, z))
        for suffix in ("", "u"):
            low, high = (
                np.where(np.isnan(left) | np.isnan(right), suffix == "u", holds(left, right))
                for left, right in [(x, y), (y, z)]
            )
            cases.add(f"__h{word}{suffix}(a, b)", low)
            cases.add(f"__hb{word}{suffix}2(P, Q)", low & high)
            cases.add(f"__h{word}{suffix}2(P, Q)", pair(low.astype(dtype), high.astype(dtype)))
            cases.add(f"__h{word}{suffix}2_mask(P, Q)", pair(low * np.int16(-1), high * np.int16(-1)))

    moves = {f"make_{name}2(a, b)": (a, b), f"__halves2{name}2(a, b)": (a, b), f"__{name}2{name}2(a)": (a, a)}
    moves |= {f"__low2{name}2(P)": (a, a), f"__high2{name}2(P)": (b, b), "__lowhigh2highlow(P)": (b, a)}
    moves |= {f"__lows2{name}2(P, R)": (a, c), f"__highs2{name}2(P, Q)": (b, c)}
    moves[f"H2(__high2{name}(P), __low2{name}(R))"] = (b, c)
    for expression, (low, high) in moves.items():
        cases.add(expression, pair(low, high))
    cases.add(f"__{name}22float2(P).y", b.astype(np.float32), any_nan=True)
    cases.add("__low2float(P)", a.astype(np.float32), any_nan=True)
    return cases


@table
def eight_bit(name):
    dtype, kind = FP8[name], f"__NV_{name.upper()}"
    f, d = around_ties(dtype, np.float32), around_ties(dtype, np.float64)
    byte = np.resize(every_value(np.uint8), len(f))
    inputs = {"f": f, "d": d, "h": f.astype(np.float16), "b": f.astype(FORMATS["bfloat16"]), "byte": byte}
    source = f"""#include <cuda_fp8.h>
    using F = __nv_fp8_{name};
    using F2 = __nv_fp8x2_{name};
    using F4 = __nv_fp8x4_{name};
    template <class T> __device__ T stored(unsigned bits) {{ T value; value.__x = bits; return value; }}
    """
    cases = Table(inputs, source)
    top = float(ml_dtypes.finfo(dtype).max)

    def narrowed(values, saturate=True):
        values = values.astype(np.float64)
        result = bits(round_doubles(values.clip(-top, top) if saturate else values, dtype))
        if name == "e4m3":  # an overflow is a NaN, which keeps its sign
            result = result | np.signbit(values) * np.uint8(0x80)
        return np.where(np.isnan(values), np.uint8(0x7F), result)

    for variable, word in {"f": "float", "h": "halfraw", "b": "bfloat16raw"}.items():
        values = inputs[variable]
        cases.add(f"F({variable})", narrowed(values))
        cases.add(f"__nv_cvt_{word}_to_fp8({variable}, __NV_NOSAT, {kind})", narrowed(values, saturate=False))
    # From a double, a NaN keeps its sign, and in e5m2 one bit of its payload.
    nan = (bits(d) >> 56 & 0x80 | bits(d) >> 50 & 1 | (0x7F if name == "e4m3" else 0x7E)).astype(np.uint8)
    cases.add("F(d)", np.where(np.isnan(d), nan, narrowed(d)))
    cases.add(f"__nv_cvt_double_to_fp8(d, __NV_NOSAT, {kind})", np.where(np.isnan(d), nan, narrowed(d, False)))
    cases.add("F(byte * 5 - 600)", narrowed(byte * 5.0 - 600))
    one, two = (narrowed(np.full(len(f), value)) for value in (1, 2))
    cases.add("F2(make_float2(f, 1))", pair(narrowed(f), one))
    cases.add("F2(__half2(1, h))", pair(one, narrowed(inputs["h"])))
    cases.add("F2(__nv_bfloat162(b, 2))", pair(narrowed(inputs["b"]), two))
    cases.add("F4(make_float4(1, f, 2, 1))", pair(pair(one, narrowed(f)), pair(two, one)))
    cases.add("F4(__half2(1, 2), __half2(h, 1))", pair(pair(one, two), pair(narrowed(inputs["h"]), one)))

    x = byte.view(dtype).astype(np.float32)
    cases.add("__half(stored<F>(byte))", round_doubles(x, np.float16))
    cases.add("__nv_bfloat16(stored<F>(byte))", round_doubles(x, FORMATS["bfloat16"]))
    cases.add("float(stored<F>(byte))", with_gpu_nan(x))
    cases.add("double(stored<F>(byte))", x.astype(np.float64), any_nan=True)
    cases.add("bool(stored<F>(byte))", x != 0)
    for target, integer in CASTS.items():
        cases.add(f"({target})stored<F>(byte)", to_integers(x, integer))
    cases.add("float2(stored<F2>(byte << 8)).y", with_gpu_nan(x))
    cases.add("float4(stored<F4>(byte << 16)).z", with_gpu_nan(x))
    return cases


TABLES = [(build, name) for build in (of_every_value, from_reals, from_integers, arithmetic) for name in FORMATS]
TABLES += [(eight_bit, name) for name in FP8]


@pytest.mark.parametrize(("build", "name"), TABLES)
def test_results_are_correctly_rounded(build, name, device):
    build(name).check(device)


@pytest.mark.gpu
@pytest.mark.parametrize(("build", "name"), TABLES)
def test_cpu_gives_the_bits_of_the_gpu(build, name):
    build(name).check_cpu_against_gpu()


def test_atomic_add_loses_no_update(device):
    kernel = kk.kernel("""
    #include <cuda_bf16.h>
    __global__ void count(__half* h, __nv_bfloat16* b, float* before) {
        before[blockIdx.x * blockDim.x + threadIdx.x] = atomicAdd(h + 1, __half(1));
        atomicAdd((__half2*)(h + 2), __half2(2, -1));
        atomicAdd(b, __nv_bfloat16(1));
        atomicAdd((__nv_bfloat162*)(b + 2), __nv_bfloat162(2, -1));
    }""")
    h, b, before = np.zeros(4, np.float16), np.zeros(4, FORMATS["bfloat16"]), np.zeros(256, np.float32)
    kernel(h, b, before, grid=8, block=32, device=device)
    assert h.tolist() == [0, 256, 512, -256]
    assert b.tolist() == [256, 0, 512, -256]
    assert sorted(before) == list(range(256))
