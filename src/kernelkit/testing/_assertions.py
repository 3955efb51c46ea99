"""assert_close and assert_exact."""

from __future__ import annotations

import math
import numbers
from typing import Any

import kernelkit as kk
from kernelkit.testing._differences import Tolerance, require_close, require_exact
from kernelkit.testing._results import Mismatch, pairs


def _tolerance(**given: float | None) -> Tolerance | None:
    limits = {name: value for name, value in given.items() if value is not None}
    for name, value in limits.items():
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
            raise kk.ArgumentError(f"assert_close: {name} must be a finite number, 0 or more, not {value!r}")
    return Tolerance(**limits) if limits else None


def assert_close(
    got: Any, want: Any, *, rtol: float | None = None, atol: float | None = None, ulps: float | None = None
) -> None:
    """Each element must be within `atol + rtol * abs(want)`, or within `ulps`.

    With none of the three, the tolerance is that of the coarser dtype. With any, the others are 0.
    """
    __tracebackhide__ = True
    tolerance = _tolerance(rtol=rtol, atol=atol, ulps=ulps)
    try:
        for pair in pairs(got, want):
            require_close(pair, tolerance)
    except Mismatch as mismatch:
        raise AssertionError(str(mismatch)) from None


def assert_exact(got: Any, want: Any) -> None:
    """Shapes, dtypes and bits must be the same: signs of zero and payloads of NaN too."""
    __tracebackhide__ = True
    try:
        for pair in pairs(got, want):
            require_exact(pair)
    except Mismatch as mismatch:
        raise AssertionError(str(mismatch)) from None
