"""The CPU's queues: the default one, on which work has ended by the time its call returns, and streams."""

from __future__ import annotations

import ctypes
import time

from kernelkit import _native
from kernelkit._backends import base, collector
from kernelkit.errors import Error, KernelFault


class _PastEvent:
    has_ended = True

    def __init__(self) -> None:
        self.time = _native.cpu_clock()

    def outcome(self) -> None:
        """A fault has been raised by its own launch."""

    def synchronize(self) -> None:
        """Nothing is ever pending."""

    def since(self, earlier: _PastEvent | _native.CpuEvent) -> float:
        return self.time - earlier.time


def _upload(queue: base.Queue, target: base.Place, data: base.HostBytes) -> None:
    queue.synchronize()
    ctypes.memmove(target.address, data.ctypes.data, data.size)


def _download(queue: base.Queue, data: base.HostBytes, source: base.Place) -> None:
    queue.synchronize()
    ctypes.memmove(data.ctypes.data, source.address, data.size)


class CpuQueue(_native.CpuQueue):
    capturing, is_idle, is_synchronous = False, True, True
    staging = cuda_handle = None
    upload, download = _upload, _download

    def copy(self, target: base.Place, source: base.Place, size: int) -> None:
        ctypes.memmove(target.address, source.address, size)

    def clear(self, target: base.Place, size: int) -> None:
        ctypes.memset(target.address, 0, size)

    def mark(self, sleeps: bool) -> base.Event:
        return _PastEvent()

    def wait(self, event: base.Event) -> None:
        event.synchronize()

    def time(self, launch: _native.StoredLaunch) -> base.Timed:
        queued, start = time.perf_counter(), _PastEvent()
        launch(self)
        return base.Timed(start, _PastEvent(), queued)

    def release(self) -> None:
        """It holds nothing."""


class CpuStream(_native.CpuStreamQueue):
    capturing = is_synchronous = False
    staging = cuda_handle = None
    upload, download = _upload, _download

    def became_busy(self) -> None:
        collector.watch(self)

    def copy(self, target: base.Place, source: base.Place, size: int) -> None:
        self.fill(target.address, source.address, size, (target, source))

    def clear(self, target: base.Place, size: int) -> None:
        self.fill(target.address, 0, size, target)

    def mark(self, sleeps: bool) -> base.Event:
        return self.record()

    def time(self, launch: _native.StoredLaunch) -> base.Timed:
        queued = time.perf_counter()
        return base.Timed(*self.record_around(launch), queued)


def _describe_stoppage(error: Error | None, is_inherited: bool) -> Error:
    error = error or KernelFault("its work was stopped by Ctrl-C, a fork or the interpreter's exit")
    origin = "on a stream that this one waited for: " * is_inherited
    error.args = (f"{origin}{error}. The work queued behind it was skipped; the device is not lost",)
    return error


_native.set_stoppage_describer(_describe_stoppage)
