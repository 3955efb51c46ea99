"""CUDA streams and events."""

from __future__ import annotations

from functools import cached_property
from typing import NoReturn

from kernelkit import _native
from kernelkit._backends import base, collector
from kernelkit._backends.cuda import nvtx
from kernelkit._backends.cuda.context import Context
from kernelkit._backends.cuda.staging import Staging
from kernelkit.errors import Error, LaunchError

_NOT_IN_A_CAPTURE = "data cannot be copied to or from the host while a CUDA graph is being captured"


class CudaEvent(_native.CudaEvent):
    def outcome(self) -> Error | None:
        try:
            self.synchronize()
        except Error as error:
            return error
        return None


class CudaQueue(_native.CudaQueue):
    is_synchronous = False

    def __init__(self, context: Context, stream: int, owner: object, memory_bytes: int) -> None:
        """`owner` keeps the stream alive. Without one, the stream is touched only during a caller's call."""
        self.context = context
        self.stream = self.cuda_handle = stream
        self.owner = owner
        super().__init__(context.handle, context.ordinal, stream, owner is not None, memory_bytes // 16)

    def fail(self, status: int, action: str) -> NoReturn:
        self.context.driver.fail(status, action)

    def became_busy(self) -> None:
        collector.watch(self)

    @property
    def is_idle(self) -> bool:
        with self.context.current():
            return not self.capturing and not self.context.driver.attempt("cuStreamQuery", self.stream)

    @cached_property
    def staging(self) -> Staging | None:
        """A stream that may be gone at any time could not be waited for later."""
        return None if self.owner is None else Staging(self)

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

    def mark(self, sleeps: bool) -> CudaEvent:
        self.release()  # ends the batch, so that its arrays can go as soon as the event is reached
        return CudaEvent(self, sleeps)

    def wait(self, event: CudaEvent) -> None:
        event.hold_back(self)

    def nvtx_functions(self) -> tuple[int, int]:
        return nvtx.functions()
