"""Test data from integer hashing and exactly rounded arithmetic, so that no library's version can change it."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import kernelkit as kk
from kernelkit._comparison.formats import DType, Values, float_info, integer_range, kind_of, on_grid

_CHUNK = 1 << 16  # the temporaries stay in the cache


def _splitmix64(start: int, positions: Values) -> Values:
    bits = (positions + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(start)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Values = bits ^ (bits >> np.uint64(31))
    return mixed


def _rounded(values: Any, dtype: DType, rounding: Callable[[Values], Values]) -> Any:
    steps, exponent = on_grid(np.asarray(values, np.float64), dtype)
    return np.ldexp(rounding(steps), exponent)


def _bounds(dtype: DType, low: float, high: float) -> tuple[Any, Any]:
    """The least and the greatest value of `dtype` from `low` to `high`."""
    if kind_of(dtype) in ("bool", "integer"):
        least, greatest = integer_range(dtype)
        low, high = (int(end) if isinstance(end, numbers.Integral) else end for end in (low, high))
        return max(math.ceil(low), least), min(math.floor(high), greatest)
    info = float_info(dtype)
    return max(_rounded(low, dtype, np.ceil), float(info.min)), min(_rounded(high, dtype, np.floor), float(info.max))


def _integers(bits: Values, low: int, high: int) -> Values:
    offsets = bits if high - low + 1 == 1 << 64 else bits % np.uint64(high - low + 1)
    values: Values = offsets + np.uint64(low % (1 << 64))
    return values.view(np.int64)


def _reals(bits: Values, low: float, high: float, dtype: DType) -> Values:
    fraction = (bits >> np.uint64(11)).astype(np.float64) * 2.0**-53
    values: Values = np.clip(_rounded(low * (1 - fraction) + high * fraction, dtype, np.rint), low, high)
    return values + 0.0  # whether clip keeps a negative zero depends on the machine


def _is_finite(number: float) -> bool:
    try:
        return math.isfinite(number)
    except OverflowError:
        return False


def pattern(shape: int | Sequence[int], dtype: Any, *, seed: int = 0, low: float = -1, high: float = 1) -> Values:
    """A NumPy array of values spread evenly from `low` to `high`, both included, and the same everywhere."""
    if not isinstance(seed, numbers.Integral):
        raise kk.ArgumentError(f"pattern: seed must be an integer, not {seed!r}")
    if not all(isinstance(end, numbers.Real) and _is_finite(end) for end in (low, high)):
        raise kk.ArgumentError(f"pattern: low and high must be finite numbers, not {low!r} and {high!r}")
    result: Values = kk.empty(shape, dtype, like=np.empty(0))
    kind = kind_of(result.dtype)
    flat = result.reshape(-1).view(float_info(result.dtype).dtype) if kind == "complex" else result.reshape(-1)
    least, greatest = _bounds(flat.dtype, low, high)
    if least > greatest:
        raise kk.ArgumentError(f"pattern: {result.dtype} has no value from low={low} to high={high}")
    start = int(_splitmix64(int(seed) % (1 << 64), np.zeros(1, np.uint64))[0])
    for first in range(0, flat.size, _CHUNK):
        bits = _splitmix64(start, np.arange(first, min(first + _CHUNK, flat.size), dtype=np.uint64))
        if kind in ("bool", "integer"):
            flat[first : first + _CHUNK] = _integers(bits, least, greatest).astype(flat.dtype)
        else:
            flat[first : first + _CHUNK] = _reals(bits, least, greatest, flat.dtype)
    return result
