"""XLA's buffers and stream, as kernelkit's own, for the length of one callback."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import dtypes, scope
from kernelkit._runtime.array import Array
from kernelkit._runtime.devices import Device, device_with_key
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.stream import Stream
from kernelkit._runtime.waiting import Waiter
from kernelkit.errors import DeviceError

_layout = lru_cache(maxsize=1024)(Layout.packed)


def array_of(buffer: Any, writable: bool) -> Array:
    """It holds nothing and orders nothing: XLA keeps the memory until its stream has passed the call."""
    key, address, offset, code, shape, *_ = _native.read_capsule(buffer.__dlpack__())
    place, layout = base.Place(base.Allocation(None, address), offset), _layout(tuple(shape), dtypes.size_of(code))
    return Array(device_with_key(key), place, code, layout, _native.WRITABLE * writable)


class _XlaStream(Stream):
    def __init__(self, device: Device, queue: base.Queue) -> None:
        self._device, self._queue, self._waiter = device, queue, Waiter(queue)
        _native.StreamBase.__init__(self, device._backend.key, queue)

    def __del__(self) -> None:
        """Its queue must not serve a later stream of ours."""


_stream: Callable[..., Stream] = lru_cache(maxsize=64)(_XlaStream)


@contextmanager
def on_stream_of(context: Any, device: Device) -> Iterator[None]:
    # XLA may call back in the user's thread, whose streams and capture would put the work off.
    with scope.outside(streams_too=True):
        if device.kind != "cpu":
            if (queue := device._backend.foreign_queue(context.stream, None)) is None:
                raise DeviceError(f"XLA's stream does not belong to the primary context of {device}")
            scope.enter(_stream(device, queue))
        yield
