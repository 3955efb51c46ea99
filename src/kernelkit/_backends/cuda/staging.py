"""Copies to and from host arrays in a stream's order, piece by piece through pinned memory."""

from __future__ import annotations

import threading
import weakref
from ctypes import c_void_p
from typing import TYPE_CHECKING

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._backends.cuda.context import Context

if TYPE_CHECKING:
    from kernelkit._backends.cuda.queue import CudaQueue

# Pinned memory is scarce, so a stream that lends only small arrays takes only the first.
_BUFFER_SIZES = (256 << 10, 32 << 20)

_all: weakref.WeakSet[Staging] = weakref.WeakSet()


def _free(context: Context, buffers: dict[int, int]) -> None:
    while buffers:
        context.release("cuMemFreeHost", buffers.popitem()[1])


def trim(context: Context) -> None:
    for staging in list(_all):
        if staging.context is context:
            staging.trim()


class Staging:
    """The stream's own order lets one buffer serve every piece, so any amount takes the same pinned memory."""

    def __init__(self, queue: CudaQueue) -> None:
        self.context, self._queue = queue.context, weakref.proxy(queue)
        self._buffers: dict[int, int] = {}
        self._lock = threading.RLock()  # another thread's piece must not come between the two halves of one
        weakref.finalize(self, _free, self.context, self._buffers).atexit = False
        _all.add(self)

    def _buffer_for(self, size: int) -> tuple[int, int]:
        room = _BUFFER_SIZES[size > _BUFFER_SIZES[0]]
        if room not in self._buffers:
            self._buffers[room] = self.context.get(c_void_p, "cuMemHostAlloc", room, 0)
        return self._buffers[room], room

    def upload(self, target: base.Place, data: base.HostBytes) -> None:
        host, size, queue = data.ctypes.data, data.size, self._queue
        with self._lock:
            buffer, room = self._buffer_for(size)
            try:
                for first in range(0, size, room):
                    length = min(room, size - first)
                    queue.copy_on_host(_native.HostCopy(buffer, host + first, 0, length, length, []))
                    self.context.call("cuMemcpyHtoDAsync_v2", target.address + first, buffer, length, queue.stream)
            finally:
                queue.hold(data, size)

    def download(self, data: base.HostBytes, source: base.Place, runs: base.Runs) -> None:
        host, size, queue = data.ctypes.data, data.size, self._queue
        with self._lock:
            buffer, room = self._buffer_for(size)
            try:
                for first in range(0, size, room):
                    end, origin = min(first + room, size), (buffer - first) % 2**64
                    self.context.call("cuMemcpyDtoHAsync_v2", buffer, source.address + first, end - first, queue.stream)
                    queue.copy_on_host(_native.HostCopy(host, origin, first, end, *runs))
            finally:
                queue.hold(data, size)

    def trim(self) -> None:
        with self._lock:
            if self._buffers:
                self._queue.synchronize()
                _free(self.context, self._buffers)
