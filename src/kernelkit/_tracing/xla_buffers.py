"""XLA's buffers and stream, as kernelkit's own, for the length of one callback."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._native import current_recorder, current_streams
from kernelkit._runtime import dtypes
from kernelkit._runtime.array import Array
from kernelkit._runtime.devices import Device, device_with_key
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.stream import Stream
from kernelkit._runtime.waiting import Waiter
from kernelkit.errors import DeviceError


def array_of(buffer: Any, writable: bool) -> Array:
    """It holds nothing and orders nothing: XLA keeps the memory until its stream has passed the call."""
    key, address, offset, code, shape, _, _ = _native.read_capsule(buffer.__dlpack__())
    return _array_at(key, address + offset, code, tuple(shape), writable)


@lru_cache(maxsize=4096)  # XLA uses the same addresses again and again
def _array_at(key: int, address: int, code: int, shape: tuple[int, ...], writable: bool) -> Array:
    place, layout = base.Place(base.Allocation(None, address), 0), Layout.packed(shape, dtypes.size_of(code))
    return Array(device_with_key(key), place, code, layout, _native.WRITABLE * writable)


class _XlaStream(Stream):
    def __init__(self, device: Device, queue: base.Queue) -> None:
        self._device, self._queue, self._waiter = device, queue, Waiter(queue)
        _native.StreamBase.__init__(self, device._backend.key, queue)

    def __del__(self) -> None:
        """Its queue must not serve a later stream of ours."""


_stream: Callable[..., Stream] = lru_cache(maxsize=64)(_XlaStream)


def run_on_stream(context: Any, device: Device, function: Callable[..., None], *arguments: Any) -> None:
    streams: tuple[Stream, ...] = ()
    if device.kind != "cpu":
        if (queue := device._backend.foreign_queue(context.stream, None)) is None:
            raise DeviceError(f"XLA's stream does not belong to the primary context of {device}")
        streams = (_stream(device, queue),)
    # XLA may call back in the user's thread, whose streams and capture would put the work off.
    tokens = current_streams.set(streams), current_recorder.set(None)
    try:
        function(*arguments)
    finally:
        current_streams.reset(tokens[0])
        current_recorder.reset(tokens[1])
