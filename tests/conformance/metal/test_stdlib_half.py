"""Metal's half and bfloat: conversions, arithmetic, and the types of mixed expressions."""

import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from elementwise import bits, quietly, random_bits
from stdlib_table import INTEGERS, REALS, MetalTable, edge_values, operands, rounded

ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
COMPARISONS = {"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater}

pytestmark = pytest.mark.parametrize("name", ["half", "bfloat"])


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


def nearest(exact, dtype):
    """Rounds rationals once. A double whose last bit is set wherever it is inexact keeps ties apart."""
    doubles = np.array([float(value) for value in exact])
    for index, value in enumerate(exact):
        if Fraction(doubles[index]) != value and not bits(doubles)[index] & 1:
            doubles[index] = np.nextafter(doubles[index], np.inf if value > Fraction(doubles[index]) else -np.inf)
    return rounded(doubles, dtype)


@quietly
def test_every_value_converts(device, name):
    h = every_value(REALS[name])
    x = h.astype(np.float32)
    other = "bfloat" if name == "half" else "half"
    cases = MetalTable({"h": h})
    cases.add("float(h)", x)
    cases.add(f"{other}(h)", x.astype(REALS[other]))
    cases.add("-h", -h)
    cases.add("bool(h)", x != 0)
    cases.add("!h", x == 0)
    cases.add("signbit(h)", bits(h) >= 0x8000)
    for integer, dtype in INTEGERS.items():
        info = np.iinfo(dtype)
        fits = (x.astype(np.float64) >= info.min) & (x.astype(np.float64) < info.max)
        cases.add(f"{integer}(h)", np.where(fits, x, 0).astype(dtype), where=fits)
    cases.add("int(h)", np.int32(0), where=np.isnan(x))
    cases.check(device)


@quietly
def test_floats_round_to_nearest_even(device, name):
    dtype = REALS[name]
    values = every_value(dtype).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    values = np.append(values, 2 * values[-1] - values[-2])
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    beside = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([ties, *beside, operands(REALS["float"], "x")["x"]])
    cases = MetalTable({"x": x})
    cases.add(f"{name}(x)", rounded(x, dtype))
    cases.add(f"{name}2(float2(1, x)).y", rounded(x, dtype))
    cases.check(device)


@pytest.mark.parametrize("integer", ["uchar", "short", "int", "uint", "long", "ulong"])
@quietly
def test_integers_are_rounded_once(device, name, integer):
    dtype, info = INTEGERS[integer], np.iinfo(INTEGERS[integer])
    digits = ml_dtypes.finfo(REALS[name]).nmant + 1
    ties = [((1 << digits) + odd) << shift for shift in range(56) for odd in (1, 3)]
    near = [sign * (tie + step) for tie in ties for step in (-1, 0, 1) for sign in (1, -1)]
    near = np.array([value for value in near if info.min <= value <= info.max], dtype)
    n = np.concatenate([near, edge_values(dtype), random_bits(np.random.default_rng(0), dtype, 500)])
    cases = MetalTable({"n": n})
    cases.add(f"{name}(n)", nearest(n.tolist(), REALS[name]))
    cases.check(device)


@quietly
def test_arithmetic_is_correctly_rounded(device, name):
    dtype = REALS[name]
    inputs = operands(dtype, "ab")
    a, b = (values.astype(np.float64) for values in inputs.values())
    cases = MetalTable(inputs)
    for symbol, function in ARITHMETIC.items():
        want = rounded(function(a, b), dtype)
        cases.add(f"a {symbol} b", want)
        cases.add(f"({name}3(a) {symbol} b).z", want)
        cases.add_vector(f"{name}2(a, b) {symbol} {name}2(b, a)", [want, rounded(function(b, a), dtype)])
        cases.add(f"a {symbol} float(b)", function(a, b).astype(np.float32))
    for symbol, function in COMPARISONS.items():
        cases.add(f"a {symbol} b", function(a, b))
    cases.check(device)


@quietly
def test_fma_rounds_once(device, name):
    dtype = REALS[name]
    if device.kind == "metal" and name == "bfloat":
        pytest.skip("Metal has no fma of bfloats")
    rng = np.random.default_rng(0)
    # Products that are ties, and addends too small for a float to keep beside them.
    odd = 1 + np.arange(1, 100, 2) * float(ml_dtypes.finfo(dtype).eps)
    tiny = rng.choice([-1, 1], 50) * float(ml_dtypes.finfo(dtype).smallest_normal)
    ties = {"a": odd * 128, "b": np.full(50, 192.0), "c": tiny}
    inputs = {key: np.append(values, ties[key].astype(dtype)) for key, values in operands(dtype, "abc").items()}
    a, b, c = (values.astype(np.float64) for values in inputs.values())
    want = rounded(a * b + c, dtype)
    at = np.isfinite(a * b + c) & (a * b + c != 0)
    want[at] = nearest(
        [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in zip(a[at], b[at], c[at], strict=True)], dtype
    )
    cases = MetalTable(inputs)
    cases.add("fma(a, b, c)", want)
    cases.check(device)


MIXED = """
template <class A, class B> A times(A a, B b) { a *= b; return a; }
template <class A, class B> A plus(A a, B b) { a += b; return a; }
H stepped(H a) { H before = a++; --a; return ++a - before; }
H through_volatile(H a) { volatile H kept = a; kept += a; H copy = kept; kept = copy; return kept; }
struct Wrapped { float value; operator float() const { return value; } };
constant H table[] = {H(1.0f), H(0.1f), H(-3), H(1e-7f), H(1e30f)};
constant H product = H(0.1f) * H(3) + H(1);
static_assert(H(3) * H(4) == H(12) && -H(1) < H(0), "arithmetic is constant");
"""


@quietly
def test_mixed_expressions(device, name):
    dtype = REALS[name]
    rng = np.random.default_rng(0)
    h, x = rng.normal(0, 3, 500).astype(dtype), rng.normal(0, 3, 500).astype(np.float32)
    n = rng.integers(-3000, 3000, 500, dtype=np.int32)
    wide, whole = h.astype(np.float64), rounded(n, dtype).astype(np.float64)
    cases = MetalTable({"h": h, "x": x, "n": n}, f"using H = {name};{MIXED}")
    for expression, result in {"h * n": name, "1ul - h": name, "-h": name, "h + x": "float", "x / h": "float"}.items():
        cases.add_type(expression, result)
    cases.add("h * n", rounded(wide * whole, dtype))
    cases.add("H(n) == n", True)
    cases.add("plus(x, h)", x + h.astype(np.float32))
    cases.add("times(h, n)", rounded(wide * whole, dtype))
    cases.add("times(n, h)", rounded(wide * whole, dtype).astype(np.int32))
    if name == "half":
        cases.add("plus(h, x)", (h.astype(np.float32) + x).astype(dtype))
    cases.add("stepped(H(n % 50))", dtype.type(1))
    cases.add("through_volatile(h)", h + h)
    cases.add("static_cast<H>(Wrapped{x})", x.astype(dtype))
    cases.add("table[uint(n) % 5]", rounded(np.float32([1, 0.1, -3, 1e-7, 1e30]), dtype)[n.view(np.uint32) % 5])
    cases.add("product", dtype.type(0.1) * dtype.type(3) + dtype.type(1))
    cases.check(device)
