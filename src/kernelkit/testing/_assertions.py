"""assert_close and assert_exact."""

from __future__ import annotations

from typing import Any

from kernelkit._comparison.differences import require_close, require_exact
from kernelkit._comparison.results import Mismatch, pairs
from kernelkit._comparison.tolerance import read_tolerance


def assert_close(
    got: Any, want: Any, *, rtol: float | None = None, atol: float | None = None, ulps: float | None = None
) -> None:
    """Each element must be within `atol + rtol * abs(want)`, or within `ulps`.

    With none of the three, the tolerance is that of the coarser dtype. With any, the others are 0.
    """
    __tracebackhide__ = True
    tolerance = read_tolerance("assert_close", rtol=rtol, atol=atol, ulps=ulps)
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
