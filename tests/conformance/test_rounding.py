"""Arithmetic and conversions with a stated rounding mode give the same bits on every device."""

import operator

import numpy as np
import pytest
from elementwise import Table, bits, random_bits, several_nans, table
from exact_arithmetic import (
    MODES,
    awkward_integers,
    exactly,
    extremum,
    integer_inputs,
    operand_triples,
    round_doubles,
    round_rationals,
    special_values,
    square_root,
    sum_of_products,
    to_integers,
    with_gpu_nan,
)

INTEGERS = {"int": np.int32, "uint": np.uint32, "ll": np.int64, "ull": np.uint64}


def arithmetic(dtype, prefix, fma, suffix):
    cases = Table(operand_triples(dtype, 150))
    a, b, c = cases.inputs.values()
    one = np.ones_like(a)

    def add(expression, want, *operands):
        open_nan = several_nans(*operands) if dtype is np.float64 else False
        cases.add(expression, with_gpu_nan(want, *operands), any_nan=open_nan)

    product, quotient = exactly(operator.mul, a, b), exactly(operator.truediv, a, b)
    reciprocal, root = exactly(operator.truediv, one, a), exactly(np.sqrt, a, rational=square_root)
    for mode in MODES:
        for name, arguments, exact, operands in [
            (f"{prefix}add", "a, b", sum_of_products(a, one, b, mode), (a, b)),
            (f"{prefix}sub", "a, b", sum_of_products(a, one, -b, mode), (a, b)),
            (f"{prefix}mul", "a, b", product, (a, b)),
            (f"{prefix}div", "a, b", quotient, (a, b)),
            (f"{prefix}rcp", "a", reciprocal, (a,)),
            (f"{prefix}sqrt", "a", root, (a,)),
            (fma, "a, b, c", sum_of_products(a, b, c, mode), (a, b, c)),
        ]:
            add(f"{name}_{mode}({arguments})", round_rationals(exact, dtype, mode), *operands)

    # A product that only feeds a sum is what a compiler fuses, and a constant divisor what it inverts.
    cases.add(f"{prefix}mul_rn(b, c) + a", b * c + a, any_nan=True)
    cases.add(f"{prefix}add_rn(c * c, a)", c * c + a, any_nan=True)
    cases.add(f"{prefix}add_rn({prefix}mul_rn(a, b), c)", a * b + c, any_nan=True)
    cases.add(f"{prefix}div_rn(a, 3)", a / dtype(3), any_nan=True)
    cases.add(f"{prefix}div_rn(c, b)", c / b, any_nan=True)
    # Constants are rounded in the stated mode too, and the next operation is back to nearest.
    cases.add(f"{prefix}add_ru(1, 1e-30f)", np.nextafter(dtype(1), dtype(2)))
    cases.add(f"{prefix}add_rn({prefix}mul_rd(a, 1), c)", a + c, any_nan=True)

    for name, largest in [("min", False), ("max", True)]:
        for spelling in (name, f"f{name}", f"f{name}{suffix}"):
            add(f"{spelling}(a, b)", extremum(a, b, largest), a, b)
    if dtype is np.float32:
        rsqrt = exactly(lambda x: 1 / np.sqrt(x), a, rational=lambda x: square_root(1 / x))
        add("__frsqrt_rn(a)", round_rationals(rsqrt, dtype))
        add("__fmaf_ieee_rz(a, b, c)", round_rationals(sum_of_products(a, b, c), dtype, "rz"))
        add("__saturatef(a)", np.where(a > 0, np.minimum(a, 1), 0))
    return cases


@table
def float_arithmetic():
    return arithmetic(np.float32, "__f", "__fmaf", "f")


@table
def double_arithmetic():
    return arithmetic(np.float64, "__d", "__fma", "")


def round_half_away(x):
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def from_real(dtype, name, suffix):
    rng = np.random.default_rng(0)
    whole = np.array(awkward_integers(), np.uint64).astype(dtype)
    x = np.concatenate([whole, whole + dtype(0.5), np.nextafter(whole + dtype(0.5), dtype(0))])
    floats = np.concatenate([special_values(np.float32), random_bits(rng, np.float32, 500)])
    ties = (floats.astype(np.float64) + np.nextafter(floats, np.float32(0))) / 2
    ties = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [2.0**128 - 2.0**103]])
    x = np.concatenate([special_values(dtype), x, -x, ties.astype(dtype), random_bits(rng, dtype, 2000)])
    cases = Table({"x": x})
    for mode, rounder in MODES.items():
        for target, integer in INTEGERS.items():
            cases.add(f"__{name}2{target}_{mode}(x)", to_integers(x, integer, rounder))
    rounders = {"rint": np.rint, "nearbyint": np.rint, "trunc": np.trunc, "ceil": np.ceil, "floor": np.floor}
    for function, rounder in {**rounders, "round": round_half_away}.items():
        for spelling in sorted({function, function + suffix}):
            cases.add(f"{spelling}(x)", with_gpu_nan(rounder(x), x))
    for function, rounder in [("rint", np.rint), ("round", round_half_away)]:
        for width in ("l", "ll"):
            cases.add(f"{width}{function}{suffix}(x)", to_integers(x, np.int64, rounder))
    return cases, x


@table
def from_float():
    cases, x = from_real(np.float32, "float", "f")
    cases.add("__float_as_int(x)", x.view(np.int32))
    cases.add("__float_as_uint(x)", bits(x))
    cases.add("__int_as_float(__float_as_int(x) ^ 1)", (bits(x) ^ 1).view(np.float32))
    cases.add("__uint_as_float(~__float_as_uint(x))", (~bits(x)).view(np.float32))
    return cases


@table
def from_double():
    cases, x = from_real(np.float64, "double", "")
    for mode in MODES:
        # Here a NaN keeps its sign and what fits of its payload, as in NumPy.
        want = np.where(np.isnan(x), x.astype(np.float32), round_doubles(x, np.float32, mode))
        cases.add(f"__double2float_{mode}(x)", want)
    cases.add("__double_as_longlong(x)", x.view(np.int64))
    cases.add("__longlong_as_double(~__double_as_longlong(x))", (~bits(x)).view(np.float64))
    cases.add("__double2hiint(x)", (bits(x) >> 32).astype(np.int32))
    cases.add("__double2loint(x)", bits(x).astype(np.int32))
    cases.add("__hiloint2double(__double2loint(x), __double2hiint(x))", bits(x) << 32 | bits(x) >> 32)
    return cases


@table
def from_integers():
    cases = Table(integer_inputs())
    for name in INTEGERS:
        values = cases.inputs[f"{name}_in"].tolist()
        for mode in MODES:
            cases.add(f"__{name}2float_{mode}({name}_in)", round_rationals(values, np.float32, mode))
            if mode == "rn" or name.endswith("ll"):
                cases.add(f"__{name}2double_{mode}({name}_in)", round_rationals(values, np.float64, mode))
    return cases


TABLES = [float_arithmetic, double_arithmetic, from_float, from_double, from_integers]


@pytest.mark.parametrize("build", TABLES)
def test_results_are_correctly_rounded(build, device):
    build().check(device)


@pytest.mark.gpu
@pytest.mark.parametrize("build", TABLES)
def test_cpu_gives_the_bits_of_the_gpu(build):
    build().check_cpu_against_gpu()


@pytest.mark.parametrize("options", [{"cpu_flags": ["-freciprocal-math"]}, {"optimize": False}], ids=str)
def test_cpu_results_do_not_depend_on_optimisation(options):
    float_arithmetic().check("cpu", **options)
