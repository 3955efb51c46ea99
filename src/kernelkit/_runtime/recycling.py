"""The front of every device's pool: a dropped array's memory goes straight to the next array of its kind."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import TYPE_CHECKING

from kernelkit import _native
from kernelkit._backends import base, collector
from kernelkit.errors import OutOfMemoryError

if TYPE_CHECKING:
    from kernelkit._runtime.view import View

_MOST_KINDS = 1024
_SHARE_OF_MEMORY = 64

# By what kk.empty was given.
recyclers: dict[Hashable, _native.Recycler] = {}


@cache
def _allowance(device: base.Device) -> _native.Allowance:
    return _native.Allowance(device.limits.memory_bytes // _SHARE_OF_MEMORY)


def adopt(kind: Hashable, array: View) -> None:
    """For a new array in memory of its own."""
    device = array._device._backend
    if (recycler := recyclers.get(kind)) is None:
        # Kinds that have gone out of use must not keep the room for themselves.
        if (
            len(recyclers) >= _MOST_KINDS
            or 2 * _allowance(device).left < device.limits.memory_bytes // _SHARE_OF_MEMORY
        ):
            give_back()
        attributes = {name: value for name, value in vars(array).items() if name != "_place"}
        created = _native.Recycler(array, attributes, device.default_queue, _allowance(device))
        recycler = recyclers.setdefault(kind, created)
    recycler.adopt(array)


def give_back() -> None:
    """Leaves all that nothing uses to the back ends' pools."""
    collector.collect()
    for kind in list(recyclers):
        if recycler := recyclers.pop(kind, None):
            recycler.retire()


def allocate(device: base.Device, size: int, queue: base.Queue) -> base.Allocation:
    try:
        return device.allocator.allocate(size, queue)
    except OutOfMemoryError:
        give_back()
    return device.allocator.allocate(size, queue)
