"""Finds the elements of two arrays that differ, and describes the worst."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kernelkit._comparison.formats import KINDS, DType, Values, float_info, kind_of, ulps_between
from kernelkit._comparison.results import Mismatch, Pair
from kernelkit._comparison.tolerance import Tolerance

# By the bits of the fraction: bfloat16, float16, float32 and float64.
_DEFAULTS = {
    7: Tolerance(1.6e-2, 1e-5),
    10: Tolerance(2e-3, 1e-5),
    23: Tolerance(1e-5, 1e-5),
    52: Tolerance(1e-12, 1e-12),
}


def default_tolerance(dtype: DType) -> Tolerance:
    """Of a real or complex dtype."""
    return _DEFAULTS.get(min(float_info(dtype).nmant, 52), Tolerance(ulps=1))


class Gaps(NamedTuple):
    """One entry for each element that was measured."""

    wrong: Values
    severity: Values
    ulps: Values


def _coarser(pair: Pair) -> DType:
    dtypes: list[DType] = [pair.got.dtype] if pair.untyped else [pair.got.dtype, pair.want.dtype]
    return min(dtypes, key=lambda dtype: float_info(dtype).nmant)


def _widened(values: Values) -> Values:
    kind = kind_of(values.dtype)
    if kind in ("bool", "integer"):
        return values if values.dtype == np.uint64 else values.astype(np.int64)
    if values.dtype in (np.longdouble, np.clongdouble):
        return values
    return values.astype(np.complex128 if kind == "complex" else np.float64)


def _integer_gaps(got: Values, want: Values, tolerance: Tolerance) -> Gaps:
    want = want.astype(object)  # no NumPy type holds every difference of two 64-bit integers
    gap = abs(got.astype(object) - want)
    return Gaps((gap > tolerance.atol + tolerance.rtol * abs(want)) & (gap > tolerance.ulps), gap, gap)


def _real_gaps(got: Values, want: Values, whole: Values, pair: Pair, tolerance: Tolerance) -> Gaps:
    dtype = _coarser(pair)
    finite = np.isfinite(got) & np.isfinite(want)
    ulps = np.where(finite, ulps_between(got, want, dtype), np.inf)
    # Near the largest number, a gap and what is allowed could both overflow.
    scale = np.where(np.isinf(got - want), 0.5, 1)
    parts = (tolerance.rtol * scale * np.where(np.isfinite(part), part, 0) for part in (whole.real, whole.imag))
    gap, allowed = np.abs(got * scale - want * scale), tolerance.atol * scale + np.hypot(*parts)
    right = finite & ((gap <= allowed) | (ulps <= tolerance.ulps))
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    if dtype == pair.got.dtype:
        # The nearest value of its dtype is the best that a result can be, and may be an infinity.
        largest = np.copysign(want.dtype.type(float_info(dtype).max), got)
        overflows = (want / largest > 1) & (ulps_between(want, largest, dtype) >= 0.5)
        right |= (ulps <= 0.5) | (np.isinf(got) & overflows)
    severity = np.where(finite, gap / allowed if tolerance.rtol or tolerance.atol else ulps, np.inf)
    return Gaps(~(right | same), np.where(same, 0, severity), np.where(same, 0, ulps))


def _gaps(got: Values, want: Values, pair: Pair, tolerance: Tolerance) -> Gaps:
    """Takes widened values."""
    if got.dtype.kind in "iu":
        return _integer_gaps(got, want, tolerance)
    want = want.astype(np.result_type(got, want))
    real = _real_gaps(got.real, want.real, want, pair, tolerance)
    if got.dtype.kind != "c":
        return real
    return Gaps(*map(np.maximum, real, _real_gaps(got.imag, want.imag, want, pair, tolerance)))


def _show(values: Values, index: tuple[int, ...], with_bits: bool) -> str:
    value = np.asarray(values[index])
    shown = value[()] if value.dtype.type.__module__ == "numpy" else _widened(value)[()]
    return f"{shown!s} ({value.dtype}" + (f", 0x{value.tobytes()[::-1].hex()})" if with_bits else ")")


def _report(pair: Pair, measured: Values, gaps: Gaps, rule: str, with_bits: bool = False) -> Mismatch:
    wrong = np.flatnonzero(gaps.wrong)
    worst = wrong[np.argmax(gaps.severity[wrong])]
    first, index = (tuple(map(int, np.unravel_index(measured[at], pair.got.shape))) for at in (wrong[0], worst))
    ulps = gaps.ulps[worst]
    distance = f"{ulps:,}" if isinstance(ulps, int) else f"{float(ulps):,.2f}".removesuffix(".00")
    lines = [
        f"{len(wrong):,} of {pair.got.size:,} elements differ ({rule}); the first is at {first}",
        f"  worst at {index}: {distance} ULPs apart",
        f"  got  {_show(pair.got, index, with_bits)}",
        f"  want {_show(pair.want, index, with_bits)}",
    ]
    if pair.got.dtype.kind not in "biu":
        got, want = (np.isnan(_widened(values.flat[measured[wrong]])) for values in (pair.got, pair.want))
        if count := np.count_nonzero(got != want):
            lines.append(f"  {count:,} with a NaN on one side only")
    return Mismatch(pair.path, "\n".join(lines))


def _require_kind(pair: Pair) -> str:
    got, want = kind_of(pair.got.dtype), kind_of(pair.want.dtype)
    fits = pair.untyped and (KINDS.index(want) <= max(KINDS.index(got), 1) or not pair.want.size)
    if got != want and not fits:
        raise Mismatch(pair.path, f"got dtype {pair.got.dtype}, want {pair.want.dtype}")
    return got


def require_close(pair: Pair, tolerance: Tolerance | None) -> None:
    is_float = _require_kind(pair) in ("real", "complex")
    if tolerance is None:
        tolerance = default_tolerance(_coarser(pair)) if is_float else Tolerance()
    with np.errstate(all="ignore"):
        got, want = _widened(pair.got).ravel(), _widened(pair.want).ravel()
        suspect = got != want
        if is_float and got.dtype.kind != "c":  # most elements are settled without counting ULPs
            suspect &= ~(np.abs(got - want) < tolerance.atol + tolerance.rtol * np.abs(want))
        measured = np.flatnonzero(suspect)
        gaps = _gaps(got[measured], want[measured], pair, tolerance)
        if gaps.wrong.any():
            raise _report(pair, measured, gaps, str(tolerance))


def _bytes_of(values: Values) -> Values:
    """A row for each element, less the padding of x86's long double."""
    rows = np.ascontiguousarray(values).reshape(-1).view(np.uint8).reshape(-1, values.itemsize)
    if values.dtype.kind in "fc" and float_info(values.dtype).nmant == 63:
        return rows[:, np.arange(values.itemsize) % 16 < 10]
    return rows


def require_exact(pair: Pair) -> None:
    is_float = _require_kind(pair) in ("real", "complex")
    if pair.untyped and not is_float:
        return require_close(pair, Tolerance())
    with np.errstate(all="ignore"):
        if pair.untyped:
            rounded = pair.want.astype(pair.got.dtype)
            if (np.isnan(rounded) != np.isnan(pair.want)).any():  # float8 may overflow to NaN
                require_close(pair, Tolerance())
            pair = pair._replace(want=rounded)
        if pair.got.dtype != pair.want.dtype:
            raise Mismatch(pair.path, f"got dtype {pair.got.dtype}, want {pair.want.dtype}")
        got, want = _bytes_of(pair.got), _bytes_of(pair.want)
        if not np.array_equal(got, want):
            measured = np.flatnonzero((got != want).any(axis=1))
            gaps = _gaps(_widened(pair.got.flat[measured]), _widened(pair.want.flat[measured]), pair, Tolerance())
            raise _report(pair, measured, gaps._replace(wrong=np.ones(len(measured), bool)), "bit for bit", True)
