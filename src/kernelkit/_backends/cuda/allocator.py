"""Device memory from a stream-ordered pool of the driver's."""

from __future__ import annotations

import ctypes
import gc
from contextlib import suppress
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cached_property

from kernelkit import _native
from kernelkit._backends import base, collector
from kernelkit._backends.cuda import staging
from kernelkit._backends.cuda.driver import OUT_OF_MEMORY
from kernelkit._backends.cuda.queue import CudaQueue
from kernelkit.errors import Error, OutOfMemoryError

_MAY_WAIT_FOR_OTHER_STREAMS, _RELEASE_THRESHOLD, _RESERVED_NOW, _USED_NOW = 3, 4, 5, 7


class _PoolProperties(ctypes.Structure):
    _fields_ = (
        ("allocation_type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location_id", c_int),
        ("reserved", ctypes.c_byte * 72),
    )


class _Block(base.Allocation):
    __slots__ = ()

    def __del__(self) -> None:
        if self.is_too_late():
            return
        assert isinstance(self.handle, CudaAllocator) and self.usage is not None
        with suppress(Error):  # after a fault or a fork the memory is gone anyway
            self.handle.free(self.address, self.usage)


class CudaAllocator(base.Allocator):
    def __init__(self, default_queue: CudaQueue, capacity: int) -> None:
        self._default_queue = default_queue
        self._context = default_queue.context
        self._capacity = capacity
        self._postponed: list[tuple[int, _native.Usage]] = []

    @cached_property
    def _pool(self) -> int:
        """Our own, so that its figures and its trimming concern nobody else."""
        pinned = on_device = 1
        properties = _PoolProperties(pinned, 0, on_device, self._context.ordinal)
        pool = self._context.get(c_void_p, "cuMemPoolCreate", byref(properties))
        self._context.call("cuMemPoolSetAttribute", pool, _RELEASE_THRESHOLD, byref(c_uint64(2**64 - 1)))
        self._context.call("cuMemPoolSetAttribute", pool, _MAY_WAIT_FOR_OTHER_STREAMS, byref(c_int(0)))
        return pool

    def _take(self, size: int, queue: CudaQueue) -> int | None:
        driver, address = self._context.driver, c_uint64()
        with self._context.current():
            status = driver.attempt("cuMemAllocFromPoolAsync", byref(address), size, self._pool, queue.stream)
        if status not in (0, OUT_OF_MEMORY):
            driver.fail(status, f"allocating {size} bytes")
        return None if status else address.value

    def allocate(self, size: int, queue: base.Queue) -> base.Allocation:
        assert isinstance(queue, CudaQueue)
        self._free_postponed()
        address = self._take(max(size, 1), queue) if size <= self._capacity else None
        if address is None and size <= self._capacity:
            gc.collect()
            self.trim()
            address = self._take(size, queue)
        if address is None:
            free, total = c_size_t(), c_size_t()
            self._context.call("cuMemGetInfo_v2", byref(free), byref(total))
            raise OutOfMemoryError(
                f"cuda:{self._context.ordinal}: cannot allocate {size} bytes; {free.value} of {total.value} are "
                f"free, and kernelkit has {self.memory().in_use} in use"
            )
        if queue.owner is None:
            queue.hold(None, 0)  # gives other queues an event to wait for
        usage = _native.Usage()
        usage.use(queue, True)
        return _Block(self, address, usage)

    def free(self, address: int, usage: _native.Usage) -> None:
        writer = usage.writer
        queue = writer if writer.owner is not None else self._default_queue
        if queue.capturing:
            return self._postponed.append((address, usage))
        usage.use(queue, True)
        return self._context.call("cuMemFreeAsync", address, queue.stream)

    def _free_postponed(self) -> None:
        if self._postponed:
            postponed, self._postponed = self._postponed, []
            for address, usage in postponed:
                self.free(address, usage)

    def memory(self) -> base.Memory:
        figures = c_uint64(), c_uint64()
        for attribute, figure in zip((_USED_NOW, _RESERVED_NOW), figures, strict=True):
            self._context.call("cuMemPoolGetAttribute", self._pool, attribute, byref(figure))
        return base.Memory(*(figure.value for figure in figures))

    def trim(self) -> None:
        self._context.call("cuCtxSynchronize")
        collector.collect()
        self._free_postponed()
        staging.trim(self._context)
        # The pool gives back only what it has seen to be free.
        self._context.call("cuCtxSynchronize")
        self._context.call("cuMemPoolTrimTo", self._pool, 0)
