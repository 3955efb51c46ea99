"""kk.fingerprint and kk.overlap: how arrays lie in memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Literal

from kernelkit import _native
from kernelkit._runtime import interop
from kernelkit._runtime.lazy_numpy import np
from kernelkit._runtime.view import View, host_elements
from kernelkit.errors import ArgumentError, Error

_MOST_WORK = 100_000  # the exact answer can take exponential time
_ANY_ADDRESS = 1 << 40  # for memory that has none


def _stand_in(value: object) -> object:
    if interop.is_array(value):
        try:
            return interop.view_of(value)
        except Error:
            return object()  # equal to nothing, so that the caller's checks run and name it
    if isinstance(value, tuple | list):
        return type(value), _native.fingerprint(*value)
    return value if isinstance(value, Hashable) else object()


_native.set_stand_in(_stand_in)
fingerprint: Callable[..., Hashable] = _native.fingerprint


def _axes(view: View) -> list[tuple[int, int]]:
    return [(extent, stride) for extent, stride in zip(*view._layout[:2], strict=True) if extent != 1]


def overlap(a: Any, b: Any) -> Literal["none", "same", "partial"]:
    """Whether two arrays share no byte, are the same elements in the same order, or anything else."""
    try:
        views = first, second = interop.view_of(a), interop.view_of(b)
    except ArgumentError as error:
        raise type(error)(f"overlap: {error}") from None
    ours, theirs = first._place.allocation, second._place.allocation
    is_comparable = first._device is second._device and (ours.address or ours.handle == theirs.handle)
    if not (is_comparable and first._layout.nbytes and second._layout.nbytes):
        return "none"
    if len({(each._place.address, each._layout.itemsize, *_axes(each)) for each in views}) == 1:
        return "same"
    # NumPy reads nothing, so any address will do for it.
    one, other = [host_elements(each._place.address + _ANY_ADDRESS, each._layout, None) for each in views]
    try:
        return "partial" if np.shares_memory(one, other, max_work=_MOST_WORK) else "none"  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return "partial"
