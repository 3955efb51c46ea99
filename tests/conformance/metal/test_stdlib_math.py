"""Metal's floating-point functions, within the errors that its specification allows."""

import ml_dtypes
import numpy as np
import pytest
from elementwise import bits, quietly
from stdlib_table import REALS, MetalTable, operands, rounded, small_numbers

FLOAT = REALS["float"]


def sinpi(x):
    reduced = np.fmod(x, 2)
    return np.where(reduced == np.rint(reduced), x * 0, np.sin(np.pi * reduced))


def cospi(x):
    return sinpi(0.5 - np.abs(np.fmod(x, 2))) + np.where(np.abs(np.fmod(x, 1)) == 0.5, 0.0, -0.0)


# The reference, and the error allowed in float, in units of the last place.
APPROXIMATE = {
    "acos": (np.arccos, 4),
    "acosh": (np.arccosh, 4),
    "asin": (np.arcsin, 4),
    "asinh": (np.arcsinh, 4),
    "atan": (np.arctan, 5),
    "atanh": (np.arctanh, 5),
    "cos": (np.cos, 4),
    "cosh": (np.cosh, 4),
    "cospi": (cospi, 4),
    "exp": (np.exp, 4),
    "exp2": (np.exp2, 4),
    "exp10": (lambda x: 10**x, 4),
    "log": (np.log, 4),
    "log2": (np.log2, 4),
    "log10": (np.log10, 4),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "sin": (np.sin, 4),
    "sinh": (np.sinh, 4),
    "sinpi": (sinpi, 4),
    "tan": (np.tan, 6),
    "tanh": (np.tanh, 5),
    "tanpi": (lambda x: sinpi(x) / cospi(x), 6),
}
EXACT = {
    "abs": np.abs,
    "fabs": np.abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "rint": np.rint,
    "trunc": np.trunc,
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "sqrt": np.sqrt,
    "sign": lambda x: np.where(x == 0, x, np.nan_to_num(np.sign(x))),
}

OUTPUTS = """
T whole_part(T x) { T whole; modf(x, whole); return whole; }
T fraction_part(T x) { V whole; return modf(V(x), whole).y; }
int exponent_of(T x) { int2 exponent; frexp(V(x), exponent); return exponent.y; }
T significand_of(T x) { int exponent; return frexp(x, exponent); }
V sine_and_cosine(T x) { T cosine; T sine = sincos(x, cosine); return V(sine, cosine); }
"""


@pytest.fixture(params=REALS)
def name(request, device):
    if device.kind == "metal" and request.param == "bfloat":
        pytest.skip("Metal has no math functions of bfloats")
    return request.param


def table_of(name, letters):
    inputs = operands(REALS[name], letters)
    cases = MetalTable(inputs, f"using T = {name}; using V = {name}2;{OUTPUTS}")
    return cases, *(values.astype(np.float64) for values in inputs.values())


@quietly
def test_functions_of_one_value(device, name):
    dtype = REALS[name]
    cases, x = table_of(name, "x")
    for function, (reference, ulps) in APPROXIMATE.items():
        cases.add(f"{function}(x)", rounded(reference(x), dtype), ulps=ulps if name == "float" else 1)
    cases.add_vector("sine_and_cosine(x)", rounded([np.sin(x), np.cos(x)], dtype), ulps=4 if name == "float" else 1)
    for function, reference in EXACT.items():
        cases.add(f"{function}(x)", rounded(reference(x), dtype))
        cases.add(f"{function}(V(1, x)).y", rounded(reference(x), dtype))
    info, finite = ml_dtypes.finfo(dtype), np.isfinite(x)
    cases.add("fract(x)", rounded(np.minimum(x - np.floor(x), 1 - float(info.epsneg)), dtype), where=finite & (x != 0))
    cases.add("saturate(x)", rounded(np.fmin(np.fmax(x, 0), 1), dtype), where=x != 0)
    cases.add("whole_part(x)", rounded(np.modf(x)[1], dtype))
    cases.add("fraction_part(x)", rounded(np.modf(x)[0], dtype))
    cases.add("significand_of(x)", rounded(np.frexp(x)[0], dtype))
    cases.add("exponent_of(x)", np.frexp(x)[1], where=finite)
    cases.add("ilogb(x)", np.where(x == 0, np.int32(-(2**31)), np.frexp(x)[1] - 1), where=finite)
    cases.add("ldexp(x, -13)", rounded(x / 2**13, dtype))
    cases.add("ldexp(V(x), int2(0, 9)).y", rounded(x * 2**9, dtype))
    for test in ("isnan", "isinf", "isfinite"):
        cases.add(f"{test}(x)", getattr(np, test)(x))
        cases.add(f"{test}(V(1, x)).y", getattr(np, test)(x))
    cases.add("isnormal(x)", finite & (np.abs(x) >= float(info.smallest_normal)))
    cases.check(device)


@quietly
def test_functions_of_two_values(device, name):
    dtype = REALS[name]
    cases, x, y = table_of(name, "xy")
    narrow_x, narrow_y = cases.inputs.values()
    narrow = name != "float"
    cases.add("atan2(x, y)", rounded(np.arctan2(x, y), dtype), ulps=1 if narrow else 6)
    cases.add("pow(x, y)", rounded(np.power(x, y), dtype), ulps=1 if narrow else 16)
    powers = rounded(np.where(x < 0, np.nan, np.power(x, y)), dtype)
    cases.add("powr(x, y)", powers, ulps=1 if narrow else 16, where=np.isfinite(x * y) & (x != 0))
    not_two_zeros = (x != 0) | (y != 0)
    for function, reference in {"min": np.fmin, "fmin": np.fmin, "max": np.fmax, "fmax": np.fmax}.items():
        cases.add(f"{function}(x, y)", rounded(reference(x, y), dtype), where=not_two_zeros)
    cases.add("divide(x, y)", rounded(x / y, dtype))
    cases.add("fmod(x, y)", rounded(np.fmod(x, y), dtype))
    cases.add("fdim(x, y)", rounded(np.where(x <= y, 0, x - y), dtype))
    cases.add(
        "copysign(x, y)", rounded(np.copysign(x, np.where(bits(narrow_y) >> 8 * dtype.itemsize - 1, -1, 1)), dtype)
    )
    cases.add("nextafter(x, y)", np.nextafter(narrow_x, narrow_y), where=not_two_zeros)
    cases.add("step(x, y)", rounded(np.where(y < x, 0, 1), dtype))
    cases.add("isordered(x, y)", (x == x) & (y == y))
    cases.add("isunordered(V(x), V(y)).y", (x != x) | (y != y))
    cases.add("select(x, y, x < y)", np.where(x < y, narrow_y, narrow_x))
    cases.add_vector("select(V(x), V(y), bool2(false, true))", [narrow_x, narrow_y])
    cases.add("all(V(x, y) > 1)", (x > 1) & (y > 1))
    cases.add("any(V(x, y) > 1)", (x > 1) | (y > 1))
    cases.check(device)


@quietly
def test_functions_of_three_values(device, name):
    dtype = REALS[name]
    cases, x, y, z = table_of(name, "xyz")
    one_zero = np.sum([x == 0, y == 0, z == 0], axis=0) < 2
    cases.add("fmin3(x, y, z)", rounded(np.fmin(np.fmin(x, y), z), dtype), where=one_zero)
    cases.add("max3(x, y, z)", rounded(np.fmax(np.fmax(x, y), z), dtype), where=one_zero)
    ordered = (x == x) & (y == y) & (z == z)
    cases.add("fmedian3(x, y, z)", rounded(np.sort([x, y, z], axis=0)[1], dtype), where=one_zero & ordered)
    cases.add("clamp(x, y, z)", rounded(np.fmin(np.fmax(x, y), z), dtype), where=one_zero & (y <= z))
    ordinary = np.max(np.abs([x, y, z]), axis=0) < 10
    cases.add("mix(x, y, T(0.25f))", rounded(x + (y - x) / 4, dtype), ulps=1, atol=2e-6, where=ordinary)
    t = np.clip((z - x) / (y - x), 0, 1)
    smooth = rounded(t * t * (3 - 2 * t), dtype)
    cases.add("smoothstep(x, y, z)", smooth, ulps=1, atol=1e-6, where=ordinary & (x + 0.01 < y))
    cases.check(device)


@quietly
def test_fast_and_precise_functions(device):
    inputs = operands(FLOAT, "xy")
    x, y = (values.astype(np.float64) for values in inputs.values())
    cases = MetalTable(inputs)
    for limit in (1, 8, 80):
        for function, reference in {"exp": np.exp, "exp2": np.exp2}.items():
            want = rounded(reference(x), FLOAT)
            cases.add(f"fast::{function}(x)", want, ulps=3 + 2 * (limit - 1), where=np.abs(x) <= limit - 0.5)
    cases.add("fast::exp(x)", np.float32(0), where=x < -200)
    cases.add("fast::exp2(x)", np.float32(0), where=x < -127)
    normal = np.isfinite(x) & (x >= 2.0**-126)
    cases.add("fast::log(x)", rounded(np.log(x), FLOAT), ulps=3, atol=2.0**-21, where=normal)
    cases.add("fast::log2(x)", rounded(np.log2(x), FLOAT), ulps=2, atol=2.0**-22, where=normal)
    reach = np.pi if device.kind == "metal" else 1e5
    for function, reference in {"sin": np.sin, "cos": np.cos}.items():
        want = rounded(reference(x), FLOAT)
        cases.add(f"fast::{function}(float2(x)).y", want, ulps=0, atol=2.0**-13, where=np.abs(x) <= reach)
    ordinary = (np.abs(np.log2(np.abs([x, y]))) < 60).all(axis=0)
    cases.add("fast::divide(x, y)", rounded(x / y, FLOAT), ulps=2.5, where=ordinary)
    cases.add("precise::rsqrt(x)", rounded(1 / np.sqrt(x), FLOAT))
    cases.add("precise::sqrt(x)", rounded(np.sqrt(x), FLOAT))
    cases.add("precise::exp(x)", rounded(np.exp(x), FLOAT), ulps=4)
    cases.check(device)


@quietly
def test_geometric_functions(device, name):
    dtype = REALS[name]
    inputs = small_numbers(dtype, "abcdef")
    values = np.array(list(inputs.values()), np.float64)
    u, v = values[:3], values[3:]
    dot, length = (u * v).sum(axis=0), np.linalg.norm(u, axis=0)
    cases = MetalTable(inputs, f"using T = {name};\n#define U {name}3(a, b, c)\n#define V {name}3(d, e, f)")
    close = {"ulps": 4, "atol": 1e-30}
    cases.add("dot(U, V)", rounded(dot, dtype), ulps=0, atol=1e-30)
    cases.add("length_squared(U)", rounded((u * u).sum(axis=0), dtype))
    cases.add("distance_squared(U, V)", rounded(((u - v) ** 2).sum(axis=0), dtype))
    cases.add("length(U)", rounded(length, dtype), **close)
    cases.add("distance(U, V)", rounded(np.linalg.norm(u - v, axis=0), dtype), **close)
    cases.add_vector("normalize(U)", rounded(u / length, dtype), where=length > 0, **close)
    cases.add_vector("cross(U, V)", rounded(np.cross(u, v, axis=0), dtype), **close)
    cases.add_vector("faceforward(U, V, U)", rounded(np.where(dot < 0, u, -u), dtype), **close)
    cases.add_vector(f"reflect(U, {name}3(0, 1, 0))", rounded(u * [[1], [-1], [1]], dtype), **close)
    cases.add_vector(f"refract({name}2(1, 0), {name}2(0, 1), T(0.5f))", rounded([0.5, -(0.75**0.5)], dtype), **close)
    cases.add_vector(f"refract({name}2(1, 0), {name}2(0, 1), T(2))", rounded([0, 0], dtype))
    cases.check(device)


OVERLOADS = """
struct Pair { float a, b; };
float dot(float a, float b) { return a * b + 100; }
Pair exp(Pair p) { return {exp(p.a), p.b}; }
float log1p(float x) { return 7; }
namespace metal {
bfloat abs(bfloat x) { return bfloat(__metal_fabs(float(x), __METAL_MAYBE_FAST_MATH__) + 1); }
namespace fast { bfloat floor(bfloat x) { return bfloat(__metal_floor(float(x), __METAL_FAST_MATH__) + 2); } }
}
template <class T> T sqrt(T x) { return T(sqrt(float(x)) + 1); }
"""


def test_a_projects_overloads_stand_beside_the_librarys(device):
    x = np.float32([0, 4, 9])
    cases = MetalTable({"x": x}, OVERLOADS)
    cases.add("dot(x, x)", x * x + 100)
    cases.add("dot(float2(x), float2(x))", 2 * x * x)
    cases.add("exp(Pair{0, x}).a", np.float32(1))
    cases.add("log1p(x)", np.float32(7))
    cases.add("float(abs(bfloat(-x)))", x + 1)
    cases.add("float(fast::floor(bfloat(x)))", x + 2)
    cases.add("fast::floor(x)", x)
    cases.add("sqrt(x)", np.sqrt(x))
    cases.add("sqrt(int(x))", np.int32([1, 3, 4]))
    cases.check(device)


def test_arguments_of_mixed_types(device):
    if device.kind == "metal":
        pytest.skip("Apple's compiler may find some of these ambiguous")
    x, n = np.float32([0.25, 4, 9]), np.uint32([1, 4, 9])
    cases = MetalTable({"x": x, "n": n})
    cases.add("pow(x, 2)", x * x, ulps=16)
    cases.add("max(x, 5.0h)", np.maximum(x, 5))
    cases.add("max(half(x), 1)", np.maximum(x, 1).astype("f2"))
    cases.add("min(n, 5)", np.minimum(n, 5))
    cases.add("clamp(float4(x), 0.5f, 5).w", np.clip(x, 0.5, 5))
    cases.add("max(packed_float3(x), float3(1)).z", np.maximum(x, 1))
    cases.add("sqrt(n)", np.float32([1, 2, 3]))
    cases.add("select(0, x, n > 1)", np.float32([0, 4, 9]))
    cases.add("float4{half(x), n}.y", n.astype("f4"))
    cases.check(device)
