"""What the driver says of a kernel's thread block clusters."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int, c_uint, c_void_p
from functools import partial

from kernelkit._backends import base
from kernelkit._backends.cuda.context import Context

_MUST_BE_SET, _REQUIRED_EXTENTS, _NON_PORTABLE_SIZE_ALLOWED = 10, (11, 12, 13), 14
_PORTABLE_BLOCKS = 8


class _LaunchConfig(ctypes.Structure):
    """CUlaunchConfig."""

    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


def _widen(context: Context, function: int, threads: int) -> int:
    """The limit for small blocks. Whether larger ones fit is for the driver to say at the launch."""
    context.call("cuFuncSetAttribute", function, _NON_PORTABLE_SIZE_ALLOWED, 1)
    config, blocks = _LaunchConfig((1024, 1, 1), (min(threads, 32), 1, 1)), c_int()
    with context.current():
        # It fails for a kernel that declares more than the card has.
        failed = context.driver.attempt("cuOccupancyMaxPotentialClusterSize", byref(blocks), function, byref(config))
    return _PORTABLE_BLOCKS if failed else max(blocks.value, _PORTABLE_BLOCKS)


def clusters_of(context: Context, function: int, threads: int, grid_counts_clusters: bool) -> base.Clusters:
    """Call it with the context current."""
    widen = partial(_widen, context, function, threads)
    if grid_counts_clusters:  # so any grid is whole
        return base.Clusters(_PORTABLE_BLOCKS, False, (0, 0, 0), widen)
    must_be_set, *declared = (
        context.driver.get(c_int, "cuFuncGetAttribute", each, function) for each in (_MUST_BE_SET, *_REQUIRED_EXTENTS)
    )
    if any(declared):
        return base.Clusters(_PORTABLE_BLOCKS, True, tuple(max(extent, 1) for extent in declared), widen)
    return base.Clusters(_PORTABLE_BLOCKS, bool(must_be_set), (0, 0, 0), widen)
