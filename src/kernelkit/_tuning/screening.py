"""Settles the usual case, a right result, on the GPU: the host takes a thousand times as long to compare."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import kernelkit as kk
from kernelkit import _native
from kernelkit._comparison.differences import default_tolerance
from kernelkit._comparison.formats import DType, float_info
from kernelkit._comparison.tolerance import Tolerance
from kernelkit._runtime import sanitizing, scope
from kernelkit._runtime.kernel import Kernel
from kernelkit._runtime.view import View

_FORMATS = {"float32": 1, "float16": 2, "bfloat16": 3}
_LEAST_BYTES = 1 << 19
_MOST_THREADS = 1 << 20
_MARGIN = 0.999  # for the kernel's own rounding
_LARGEST_TOLERANCE = 1e30


@cache
def kernel() -> Kernel:
    return kk.kernel(Path(__file__).with_name("screen.metal"))


def is_worthwhile(view: View) -> bool:
    return not view._on_host and view._layout.nbytes >= _LEAST_BYTES and not sanitizing.is_on()


def is_surely_close(
    got: View, want: View, dtype: DType | None, tolerance: Tolerance | None, is_rounded: bool = False
) -> bool:
    """Of equal shapes, on one device. With no `dtype`, the bits must be equal. False says nothing.

    `is_rounded` says that `want` was rounded to the dtype, which has used up some of the tolerance.
    """
    size = got._layout.nbytes
    if not got._layout.contiguous or (size | got._place.address) % 4:
        return False
    format_, rtol, atol = 0, 0.0, 0.0
    if dtype is not None and dtype.name in _FORMATS:
        format_, info = _FORMATS[dtype.name], float_info(dtype)
        limits = default_tolerance(dtype) if tolerance is None else tolerance
        rtol = min(limits.rtol, _LARGEST_TOLERANCE) * _MARGIN
        atol = min(limits.atol, _LARGEST_TOLERANCE) * _MARGIN
        if is_rounded:
            rtol, atol = rtol - float(info.eps) * (1 + rtol), atol - float(info.smallest_subnormal) * (1 + rtol)
    with scope.outside(streams_too=True):
        doubt = kk.zeros(1, "uint32", device=got._device)
        words = [View._of(view, _native.UNCHECKED) for view in (got, want)]
        kernel()(*words, size // 4, format_, rtol, atol, doubt, threads=min(size // 4, _MOST_THREADS))
        return not doubt.numpy()[0]
