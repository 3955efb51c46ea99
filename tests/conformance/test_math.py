"""CUDA's math functions agree on every device, but for their last bits."""

import math

import numpy as np
import pytest
import special_functions as special
from elementwise import Table, table
from exact_arithmetic import operand_triples, round_rationals, special_values, sum_of_products

TYPES = {"float": np.float32, "double": np.float64}
ULPS = 4  # covers CUDA's documented bound for a function, and libm's, unless the function is listed here
DOCUMENTED_ULPS = {"erfc": 5, "erfinv": 5, "erfcinv": 6, "normcdf": 5, "normcdfinv": 8, "tgamma": 10}
DOCUMENTED_ULPS |= {"cyl_bessel_i0": 6, "cyl_bessel_i1": 6}

OUTPUTS = """
#define FIRST(T, call) [&] { [[maybe_unused]] T first, second; call; return first; }()
#define SECOND(T, call) [&] { T first, second; call; return second; }()
#define RESULT(T, call) [&] { T first; return call; }()
#define OF_ARRAY(function, ...) [&] { decltype(a) values[] = {__VA_ARGS__}; return function(3, values); }()
"""


def each(function, *operands):
    return np.array([function(*row) for row in zip(*(values.tolist() for values in operands), strict=True)])


def arguments(dtype):
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    sizes = 2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp, 50)
    near_one = 1 - 2.0 ** -rng.uniform(1, info.nmant, 20)
    ranges = [rng.uniform(-limit, limit, 50) for limit in (1, 2, 10, 40, 720)]
    ordinary = np.concatenate([sizes, -sizes[:10], near_one, *ranges, np.arange(-8, 9) / 2])
    return np.concatenate([special_values(dtype), ordinary.astype(dtype)])


@table
def one_argument(name):
    dtype, suffix = TYPES[name], "f" * (name == "float")
    cases = Table({"x": arguments(dtype)}, OUTPUTS)
    x = cases.inputs["x"].astype(np.float64)

    def add(function, want, **tolerance):
        tolerance.setdefault("ulps", DOCUMENTED_ULPS.get(function, ULPS))
        for spelling in sorted({function, function + suffix}):
            cases.add(f"{spelling}(x)", want.astype(dtype), **tolerance)

    for function in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
        add(function, getattr(np, function)(x))
        add(f"a{function}", getattr(np, f"arc{function}")(x))
    for function in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"):
        add(function, getattr(np, function)(x))
    for function in ("erfcx", "erfinv", "erfcinv", "normcdf", "normcdfinv", "cbrt", "rcbrt"):
        add(function, each(getattr(special, function), x))
    add("erf", each(math.erf, x))
    add("erfc", each(math.erfc, x))
    add("exp10", 10**x)
    add("rsqrt", 1 / np.sqrt(x))
    add("sqrt", np.sqrt(x), ulps=0)
    add("fabs", abs(x), ulps=0)
    cases.add("abs(x)", abs(x).astype(dtype), any_nan=True)

    sinpi, cospi = (each(lambda v, o=offset: special.sine_of_half_turns(v, o), x) for offset in (0, 0.5))
    add("sinpi", sinpi)
    add("cospi", cospi)
    for function, sine, cosine in [("sincos", np.sin(x), np.cos(x)), ("sincospi", sinpi, cospi)]:
        call = f"{function}{suffix}(x, &first, &second)"
        cases.add(f"FIRST({name}, {call})", sine.astype(dtype), ulps=ULPS)
        cases.add(f"SECOND({name}, {call})", cosine.astype(dtype), ulps=ULPS)

    # At whole numbers the gamma function is a factorial, which Python has exactly.
    whole = (x == np.floor(x)) & (x > 0) & (x < 20)
    factorials = each(math.factorial, np.where(whole, x - 1, 0).astype(int))
    add("tgamma", factorials, where=whole)
    add("lgamma", np.log(factorials), where=whole)

    # J has zeros, near which only an absolute error means anything.
    small, absolute = np.where(abs(x) < 8, x, 0), {"atol": 4 * np.finfo(dtype).eps, "where": abs(x) < 8}
    for order in (0, 1):
        add(f"cyl_bessel_i{order}", each(lambda v, n=order: special.bessel(v, n, 1), x))
        add(f"j{order}", each(lambda v, n=order: special.bessel(v, n, -1), small), **absolute)
    j2 = each(lambda v: special.bessel(v, 2, -1), small).astype(dtype)
    # The bound is CUDA's. Its jn overflows inside, and gives a NaN, for an argument below about 1e-16.
    bound = {"float": 2.2e-6, "double": 5e-12}[name]
    cases.add(f"jn{suffix}(2, x)", j2, ulps=0, atol=bound, where=(abs(x) > 1e-15) & (abs(x) < 8))
    for call, at_one in [
        ("y0{}(x)", 0.08825696421567696),
        ("y1{}(x)", -0.7812128213002887),
        ("yn{}(2, x)", -1.6506826068162546),
    ]:
        cases.add(call.format(suffix), dtype(at_one), ulps=9, where=x == 1)
    cases.add(f"jn{suffix}(-1, x)", dtype(np.nan), any_nan=True)
    cases.add(f"yn{suffix}(-1, x)", dtype(np.nan), any_nan=True, where=x != 0)

    for function in ("isnan", "isinf", "isfinite"):
        cases.add(f"{function}(x)", getattr(np, function)(x).astype(np.int32))
    cases.add("signbit(x)", np.signbit(cases.inputs["x"]).astype(np.int32))
    fraction, exponent = np.frexp(x)
    ordinary = np.isfinite(x) & (x != 0)
    cases.add("RESULT(int, frexp(x, &first))", fraction.astype(dtype), any_nan=True)
    cases.add("FIRST(int, frexp(x, &first))", np.where(ordinary, exponent, 0), where=np.isfinite(x))
    limits = np.iinfo(np.int32)
    cases.add("ilogb(x)", np.select([ordinary, np.isinf(x)], [exponent - 1, limits.max], limits.min))
    add("logb", np.where(ordinary, exponent - 1, np.log(abs(x))), ulps=0)
    cases.add(f"RESULT({name}, modf(x, &first))", np.modf(x)[0].astype(dtype), any_nan=True)
    cases.add(f"FIRST({name}, modf(x, &first))", np.modf(x)[1].astype(dtype), any_nan=True)
    for function in ("ldexp", "scalbn", "scalbln"):
        cases.add(f"{function}{suffix}(x, -7)", np.ldexp(x, -7).astype(dtype), any_nan=True)
    return cases


def remainder(a, b):
    return math.nan if math.isinf(a) or b == 0 else math.remainder(a, b)


@table
def several_arguments(name):
    dtype, suffix = TYPES[name], "f" * (name == "float")
    cases = Table(operand_triples(dtype, 100), OUTPUTS)
    a, b, c = (values.astype(np.float64) for values in cases.inputs.values())
    # IEEE 754 and C disagree about a signalling NaN where a quiet one would be ignored, as in pow(x, 0).
    quiet_bit = 1 << np.finfo(dtype).nmant - 1
    signalling = [np.isnan(v) & (v.view(f"u{v.itemsize}") & quiet_bit == 0) for v in cases.inputs.values()]

    def add(call, want, ulps=ULPS, where=True):
        where = where & ~np.any(signalling, axis=0)
        cases.add(call.format(suffix), want.astype(dtype), ulps=ulps, where=where)

    add("atan2{}(a, b)", np.arctan2(a, b))
    add("pow{}(a, b)", np.power(a, b))
    # One unit above the largest double is infinity, which is where CUDA's hypot lands.
    add("hypot{}(a, b)", np.hypot(a, b), where=np.hypot(a, b) != np.finfo(np.float64).max)
    add("copysign{}(a, b)", np.copysign(a, b), 0, ~np.isnan(b))
    add("fmod{}(a, b)", np.fmod(a, b), 0)
    add("remainder{}(a, b)", each(remainder, a, b), 0)
    add("RESULT(int, remquo{}(a, b, &first))", each(remainder, a, b), 0)
    ordinary = (abs(a) < 1e6 * abs(b)) & np.isfinite(b)
    quotient = np.where(ordinary, np.rint((a - each(remainder, a, b)) / b), 0)
    ordinary &= np.isfinite(quotient)
    cases.add("FIRST(int, remquo(a, b, &first))", np.fmod(quotient, 8).astype(np.int32), where=ordinary)
    add("fdim{}(a, b)", np.where(a <= b, 0, a - b), 0)
    add("nextafter{}(a, b)", np.nextafter(a.astype(dtype), b.astype(dtype)), 0, a != b)
    add("fma{}(a, b, c)", round_rationals(sum_of_products(a, b, c), dtype), 0)

    # An integer power is repeated squaring.
    base = cases.inputs["a"]
    add("pow(a, 5)", base * ((base * base) * (base * base)), 0)
    add("pow(a, -2)", 1 / (base * base), 0)

    for function, call, values in [
        ("rhypot", "{}(a, b)", (a, b)),
        ("norm3d", "{}(a, b, c)", (a, b, c)),
        ("rnorm3d", "{}(a, b, c)", (a, b, c)),
        ("norm4d", "{}(a, b, c, a)", (a, b, c, a)),
        ("rnorm4d", "{}(a, b, c, a)", (a, b, c, a)),
        ("norm", "OF_ARRAY({}, a, b, c)", (a, b, c)),
        ("rnorm", "OF_ARRAY({}, a, b, c)", (a, b, c)),
    ]:
        # The length can overflow or be subnormal where its reciprocal is not.
        scale = np.where(np.fmax.reduce(np.abs(values)) > 1, 0.25, 2.0**60)
        length = each(math.hypot, *(v * scale for v in values))
        add(call.format(function + "{}"), scale / length if function[0] == "r" else length / scale)
    return cases


@table
def fast_intrinsics(name):
    """The bounds are CUDA's, over the ranges for which it states them."""
    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan]
    first = np.concatenate([np.repeat(edges, len(edges)), rng.uniform(-np.pi, np.pi, 500)])
    second = np.concatenate([np.tile(edges, len(edges)), rng.uniform(-2, 2, 500)])
    cases = Table({"a": first.astype(TYPES[name]), "b": second.astype(TYPES[name])}, OUTPUTS)
    a, b = (values.astype(np.float64) for values in cases.inputs.values())
    for expression, want, ulps, atol in [
        ("__expf(a)", np.exp(a), 6, 0),
        ("__exp10f(a)", 10**a, 12, 0),
        ("__logf(a)", np.log(a), 3, 2**-21.41),
        ("__log2f(a)", np.log2(a), 2, 2**-22),
        ("__log10f(a)", np.log10(a), 3, 2**-24),
        ("__sinf(a)", np.sin(a), 1, 2**-21.41),
        ("__cosf(a)", np.cos(a), 1, 2**-21.19),
        ("FIRST(float, __sincosf(a, &first, &second))", np.sin(a), 1, 2**-21.41),
        ("SECOND(float, __sincosf(a, &first, &second))", np.cos(a), 1, 2**-21.19),
        ("__tanf(a / 4)", np.tan(a / 4), 2, 2**-19),
        ("__tanhf(a)", np.tanh(a), 2**13, 0),
        ("__powf(a, b)", np.exp2(b * np.log2(a)), 64, 0),
        ("__fdividef(a, b)", a / b, 2, 0),
        ("__fdividef(a, 0x1.8p126f)", a * 0, 0, 0),
        ("fdividef(a, b)", a / b, 0, 0),
    ]:
        cases.add(expression, want.astype(np.float32), ulps=ulps, atol=atol)
    return cases


@table
def complex_numbers(name):
    dtype, suffix = TYPES[name], "f" * (name == "float")
    rng = np.random.default_rng(0)
    prelude = f"""
    #include <cuComplex.h>
    #include <cuda/std/complex>
    #include <math.h>
    using C = cuda::std::complex<{name}>;
    static_assert(sizeof(C) == 2 * sizeof(C::value_type) && alignof(C) == sizeof(C));
    #define Z C(a, b)
    #define W C(c, d)
    #define CU_Z make_cu{name.title()}Complex(a, b)
    #define CU_W make_cu{name.title()}Complex(c, d)
    #define AFTER(statement) [&] {{ C v = Z; statement; return v; }}()
    """
    signs = rng.choice([-1, 1], (4, 200))
    cases = Table(dict(zip("abcd", (signs * rng.uniform(0.3, 1.2, (4, 200))).astype(dtype), strict=True)), prelude)
    a, b, c, d = (values.astype(np.float64) for values in cases.inputs.values())
    z, w = a + 1j * b, c + 1j * d

    def add(expression, want, parts=("real()", "imag()")):
        # One part can cancel, so the error is measured against the size of the operands too.
        tolerance = {"ulps": 16, "atol": 32 * np.finfo(dtype).eps}
        if np.iscomplexobj(want):
            cases.add(f"({expression}).{parts[0]}", want.real.astype(dtype), **tolerance)
            cases.add(f"({expression}).{parts[1]}", want.imag.astype(dtype), **tolerance)
        else:
            cases.add(expression, want.astype(dtype), **tolerance)

    for symbol, function in {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}.items():
        add(f"Z {symbol} W", function(z, w))
        add(f"Z {symbol} c", function(z, c))
        add(f"c {symbol} Z", function(c, z))
        add(f"AFTER(v {symbol}= W)", function(z, w))
        add(f"cuC{function.__name__[:3]}{suffix}(CU_Z, CU_W)", function(z, w), "xy")
    for function in (
        "abs",
        "conj",
        "exp",
        "log",
        "log10",
        "sqrt",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
    ):
        add(f"cuda::std::{function}(Z)", getattr(np, function)(z))
    for function in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
        add(f"a{function}(Z)", getattr(np, f"arc{function}")(z))
    add("arg(Z)", np.angle(z))
    add("norm(Z)", abs(z) ** 2)
    add("pow(Z, W)", z**w)
    add("pow(Z, c)", z**c)
    add("cuda::std::polar(a * a, b)", a * a * np.exp(1j * b))
    add(f"cuCabs{suffix}(CU_Z)", abs(z))
    add(f"cuConj{suffix}(CU_Z)", z.conj(), "xy")
    add(f"cuCfma{suffix}(CU_Z, CU_W, CU_Z)", z * w + z, "xy")

    large = f"{name}({np.finfo(dtype).max / 1024:.0e})"
    add(f"(Z * {large}) / (W * {large})", z / w)
    add("Z / C(0, 0)", each(complex, a * np.inf, b * np.inf))
    add("C(a * INFINITY, b * INFINITY) * C(1, 0)", each(complex, a * np.inf, b * np.inf))
    add("Z / C(c * INFINITY, d * INFINITY)", z * 0)
    return cases


TABLES = [(build, name) for build in (one_argument, several_arguments, complex_numbers) for name in TYPES]
TABLES.append((fast_intrinsics, "float"))


@pytest.mark.parametrize(("build", "name"), TABLES)
def test_results_are_within_the_documented_error(build, name, device):
    build(name).check(device)
