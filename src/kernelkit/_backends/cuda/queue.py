"""CUDA streams and events."""

from __future__ import annotations

import weakref
from ctypes import byref, c_int, c_void_p
from typing import NoReturn

from kernelkit import _native
from kernelkit._backends import base, collector
from kernelkit._backends.cuda.context import Context
from kernelkit._backends.cuda.driver import NOT_READY
from kernelkit.errors import LaunchError

_NO_TIMING = 2
_CAPTURED_ELSEWHERE = 906  # using the default stream would join another stream's capture
_NOT_IN_A_CAPTURE = "data cannot be copied to or from the host while a CUDA graph is being captured"


class CudaEvent:
    def __init__(self, context: Context, stream: int) -> None:
        self._context = context
        self.handle = context.get(c_void_p, "cuEventCreate", _NO_TIMING)
        weakref.finalize(self, context.release, "cuEventDestroy_v2", self.handle).atexit = False
        context.call("cuEventRecord", self.handle, stream)

    @property
    def done(self) -> bool:
        with self._context.current():
            status = self._context.driver.attempt("cuEventQuery", self.handle)
        if status not in (0, NOT_READY):
            self._context.driver.fail(status, "waiting for the device")
        return status == 0

    def synchronize(self) -> None:
        self._context.call("cuEventSynchronize", self.handle)


class CudaQueue(_native.CudaQueue):
    def __init__(self, context: Context, stream: int, owner: object, memory_bytes: int) -> None:
        """`owner` keeps the stream alive. Without one, the stream is touched only during a caller's call."""
        self.context = context
        self.stream = stream
        self.owner = owner
        super().__init__(context.handle, context.ordinal, stream, owner is not None, memory_bytes // 16)

    def fail(self, status: int, action: str) -> NoReturn:
        self.context.driver.fail(status, action)

    def became_busy(self) -> None:
        collector.watch(self)

    @property
    def capturing(self) -> bool:
        status = c_int()
        with self.context.current():
            result = self.context.driver.attempt("cuStreamIsCapturing", self.stream, byref(status))
        return result == _CAPTURED_ELSEWHERE or status.value != 0

    def upload(self, target: base.Place, data: base.HostBytes) -> None:
        if self.capturing:
            raise LaunchError(_NOT_IN_A_CAPTURE)
        self.context.call("cuMemcpyHtoDAsync_v2", target.address, data.ctypes.data, data.size, self.stream)
        # Pinned host memory is read after the call returns.
        self.synchronize()

    def download(self, data: base.HostBytes, source: base.Place) -> None:
        usage = source.allocation.usage
        writer = usage.writer if usage else None
        # A write that was only recorded has not happened, so reading would give the values from before it.
        is_stale = writer is not None and writer is not self and writer.owner is not None and writer.capturing
        if is_stale or not self.read(data, source.address):
            raise LaunchError(_NOT_IN_A_CAPTURE)

    def copy(self, target: base.Place, source: base.Place, size: int) -> None:
        self.context.call("cuMemcpyDtoDAsync_v2", target.address, source.address, size, self.stream)
        self._keep_alive(target, size)
        self._keep_alive(source, size)

    def clear(self, target: base.Place, size: int) -> None:
        self.context.call("cuMemsetD8Async", target.address, 0, size, self.stream)
        self._keep_alive(target, size)

    def _keep_alive(self, place: base.Place, size: int) -> None:
        # Our own memory is freed in stream order, so for that a token does: it only marks the work.
        foreign = place.allocation.usage is None
        self.hold(place.allocation if foreign else None, size if foreign else 0)

    def record(self) -> CudaEvent:
        return CudaEvent(self.context, self.stream)

    def wait(self, event: CudaEvent) -> None:
        self.context.call("cuStreamWaitEvent", self.stream, event.handle, 0)
