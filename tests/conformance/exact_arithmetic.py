"""Correctly rounded references, from rational arithmetic, and inputs that are hard to round."""

from __future__ import annotations

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
from elementwise import bits, random_bits

INTEGERS = {"short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "ll": "i8", "ull": "u8"}
MODES = {"rn": np.rint, "rz": np.trunc, "ru": np.ceil, "rd": np.floor}
RATIONAL_MODES = {"rn": round, "rz": math.trunc, "ru": math.ceil, "rd": math.floor}


def with_gpu_nan(values: np.ndarray, *operands: np.ndarray) -> np.ndarray:
    """Below 64 bits a GPU has one NaN. A double keeps an operand's, made quiet, or has a negative one."""
    if values.itemsize < 8:
        nan = (1 << 8 * values.itemsize - 1) - 1
    else:
        nan = np.uint64(0xFFF8 << 48)
        for operand in operands:
            nan = np.where(np.isnan(operand), bits(operand) | np.uint64(1 << 51), nan)
    return np.where(np.isnan(values), nan, bits(values)).astype(bits(values).dtype).view(values.dtype)


def round_doubles(values: np.ndarray, dtype, mode: str = "rn") -> np.ndarray:
    """Rounds to a narrower type, once."""
    info = ml_dtypes.finfo(dtype)
    values = values.astype(np.float64)
    unit = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant)
    scaled = values / unit
    scaled = np.where((scaled == 0) & (values != 0), np.copysign(0.25, values), scaled)
    rounded = MODES[mode](scaled) * unit
    top = float(info.max)
    low, high = (-top if mode in ("rz", "ru") else -np.inf), (top if mode in ("rz", "rd") else np.inf)
    return with_gpu_nan(np.where(np.isfinite(values), np.clip(rounded, low, high), values).astype(dtype))


def round_rationals(values, dtype, mode: str = "rn") -> np.ndarray:
    """Rounds Fractions and ints. Floats among them (zeros, infinities, NaNs) stay as they are."""
    info = ml_dtypes.finfo(dtype)
    top = float(info.max)

    def rounded(value):
        if isinstance(value, float) or value == 0:
            return value
        numerator, denominator = abs(value.numerator), value.denominator
        exponent = numerator.bit_length() - denominator.bit_length()
        exponent -= numerator << max(-exponent, 0) < denominator << max(exponent, 0)
        shift = max(exponent, info.minexp) - info.nmant
        units = abs(RATIONAL_MODES[mode](value / Fraction(2) ** shift))
        if units.bit_length() + shift > info.maxexp:
            size = math.inf if mode in ("rn", "ru" if value > 0 else "rd") else top
        else:
            size = math.ldexp(units, shift)
        return size if value > 0 else -size

    return with_gpu_nan(np.array([rounded(value) for value in values], np.float64).astype(dtype))


def exactly(operation, *operands: np.ndarray, rational=None) -> list:
    """Each result as a Fraction, or as a float where it is a zero or comes from an infinity or a NaN."""
    doubles = [values.astype(np.float64) for values in operands]
    # Those results depend on a finite operand's sign alone, and signs cannot overflow.
    signs = [np.where(np.isfinite(x) & (x != 0), np.sign(x), x) for x in doubles]
    results = operation(*signs).tolist()
    for at in np.flatnonzero(np.isfinite(doubles).all(axis=0) & np.isfinite(results)):
        results[at] = (rational or operation)(*(Fraction(x[at]) for x in doubles)) or results[at]
    return results


def multiply_add(a, b, c):
    return a * b + c


def sum_of_products(a: np.ndarray, b: np.ndarray, c: np.ndarray, mode: str = "rn") -> list:
    """a * b + c. Rounding down mirrors rounding up, which is why terms that cancel then give -0."""
    if mode == "rd":
        return [-value for value in exactly(multiply_add, -a, b, -c)]
    return exactly(multiply_add, a, b, c)


def square_root(x: Fraction) -> Fraction:
    """The root, or a number so close to it that no rounding to 53 bits can tell them apart."""
    scale = 1 << x.denominator.bit_length() + 128
    root = Fraction(math.isqrt(math.floor(x * scale * scale)), scale)
    return root if root * root == x else root + Fraction(1, 2 * scale)


def to_integers(values: np.ndarray, dtype, rounder=np.trunc) -> np.ndarray:
    """Saturates. A NaN gives 0, or the top bit alone if either type has 64 bits."""
    info = np.iinfo(dtype)
    whole = rounder(values.astype(np.float64))
    inside = (whole >= info.min) & (whole < float(info.max + 1))
    result = np.where(inside, whole, 0).astype(dtype)
    result[~inside] = info.max
    result[whole < info.min] = info.min
    bits(result)[np.isnan(whole)] = 1 << info.bits - 1 if 8 in (values.itemsize, result.itemsize) else 0
    return result


def extremum(a: np.ndarray, b: np.ndarray, largest: bool) -> np.ndarray:
    """A number beats a NaN, and -0 is less than +0."""
    a_is_less = (a < b) | ((a == b) & np.signbit(a))
    return np.where(np.isnan(b) | (~np.isnan(a) & (a_is_less != largest)), a, b)


def special_values(dtype) -> np.ndarray:
    """Both signs of zero, the ends of each range, one and its neighbours, and quiet and signalling NaNs."""
    info = ml_dtypes.finfo(dtype)
    unit, sign = 1 << info.nmant, 1 << info.bits - 1
    one, infinity = (info.maxexp - 1) * unit, sign - unit
    patterns = [0, 1, unit - 1, unit, one - 1, one, one + 1, infinity - 1, infinity]
    patterns += [infinity + 5, infinity + unit // 2 + unit // 8]
    return np.array(patterns + [sign | p for p in patterns], f"u{info.bits // 8}").view(dtype)


def operand_triples(dtype, count: int) -> dict[str, np.ndarray]:
    """Every pair of special values, then random bits, then values that interact, cancel and tie."""
    rng = np.random.default_rng(0)
    info = ml_dtypes.finfo(dtype)
    special = special_values(dtype)
    pairs = np.array(list(itertools.product(range(len(special)), repeat=2)))
    parts = [[special[pairs[:, 0]], special[pairs[:, 1]], rng.choice(special, len(pairs))]]
    parts.append([random_bits(rng, dtype, count) for _ in range(3)])
    a, b, c = (rng.normal(size=count).astype(dtype) for _ in range(3))
    tiny = np.full(count, info.smallest_subnormal, dtype) * np.sign(c)
    one_and_a_half = np.full(count, 1.5, dtype)  # half of its products are ties, which `tiny` breaks
    parts += [[a, b, c], [a, b, -(a * b)], [a, -a, c], [a * dtype(64), one_and_a_half, tiny]]
    parts.append([a * info.smallest_normal, b, tiny])
    return {name: np.concatenate(column) for name, column in zip("abc", zip(*parts, strict=True), strict=True)}


def awkward_integers() -> list[int]:
    """Powers of two, the ties above them in every float format, and their neighbours; within 64 bits."""
    values = {
        sign * ((1 << power) + (odd << power >> precision) + step)
        for power in range(65)
        for precision in (8, 11, 24, 53)
        for odd in (-1, 0, 1, 3)
        for step in (-1, 0, 1)
        for sign in (1, -1)
    }
    return sorted({value % (1 << 64) for value in values})


def integer_inputs() -> dict[str, np.ndarray]:
    wide = np.array(awkward_integers(), np.uint64)
    return {f"{name}_in": wide.astype(dtype) for name, dtype in INTEGERS.items()}
