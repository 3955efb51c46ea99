"""Shared Metal buffers, with a bounded pool of freed ones.

Queues hold the allocations of their unfinished work, so a block that comes back is idle.
"""

from __future__ import annotations

import gc
import threading
from collections import deque
from collections.abc import Callable

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._backends.metal import api
from kernelkit._backends.metal.buffers import Buffer
from kernelkit._lang.sizes import align_up
from kernelkit.errors import OutOfMemoryError

_LEAST_BYTES = 256  # Metal has no empty buffers
_MOST_IDLE_BUFFERS = 4096  # the system limits a process's buffers by number too


class _Block(Buffer):
    __slots__ = ("pool",)
    pool: MetalAllocator

    def __del__(self) -> None:
        if self.is_too_late():
            return
        self.pool.take_back(self)


class MetalAllocator(base.Allocator):
    def __init__(self, gpu: api.Gpu, settle_queues: Callable[[bool], None]) -> None:
        """`settle_queues(wait)` makes all queues let go of their finished work, after waiting for it if asked."""
        self._gpu, self._settle_queues = gpu, settle_queues
        self._returned: deque[tuple[int, api.Object | None]] = deque()
        self._lock = threading.Lock()
        self._idle: dict[int, list[api.Object]] = {}
        self._in_use = self._idle_bytes = self._idle_count = 0

    def take_back(self, block: Buffer) -> None:
        # Another library's work on an exposed buffer may outlast its hold on it.
        self._returned.append((block.length, None if block.is_exposed else block.handle))
        # A destructor can run in the middle of anything, so it only queues its block if the pool is busy.
        if not self._gpu.inherited and self._lock.acquire(blocking=False):
            try:
                self._sort_returned()
            finally:
                self._lock.release()

    def _sort_returned(self) -> None:
        while self._returned:
            length, handle = self._returned.popleft()
            self._in_use -= length
            has_room = self._idle_bytes + length <= self._gpu.memory_bytes // 8
            if handle is not None and has_room and self._idle_count < _MOST_IDLE_BUFFERS:
                self._idle.setdefault(length, []).append(handle)
                self._idle_bytes += length
                self._idle_count += 1

    def _take(self, length: int, most_reserved: int) -> api.Object | None:
        """An idle buffer, or else a new one if the pool stays within `most_reserved`."""
        with self._lock:
            self._sort_returned()
            handle = None
            if self._idle.get(length):
                handle = self._idle[length].pop()
                self._idle_bytes -= length
                self._idle_count -= 1
            elif self._in_use + self._idle_bytes + length <= most_reserved:
                handle = self._gpu.new_buffer(length)
            self._in_use += 0 if handle is None else length
            return handle

    def _find(self, length: int) -> api.Object | None:
        """Past its working set the system would grant the memory, and then swap or fail the commands."""
        capacity = self._gpu.memory_bytes
        self._settle_queues(False)
        if (handle := self._take(length, capacity // 2)) is None:
            self._settle_queues(True)  # unfinished work may be all that holds many temporaries
            handle = self._take(length, capacity)
        if handle is None:
            gc.collect()
            self.trim()
            handle = self._take(length, capacity)
        return handle

    def allocate(self, size: int, queue: base.Queue) -> base.Allocation:
        self._gpu.check_process()
        most = self._gpu.max_buffer_bytes
        # Eight sizes per doubling, so that blocks fit again and waste an eighth at most.
        length = min(align_up(max(size, 1), max(_LEAST_BYTES, 1 << max(size.bit_length() - 4, 0))), most)
        if size > most:
            raise OutOfMemoryError(f"metal: cannot allocate {size} bytes; a buffer holds at most {most}")
        if (handle := self._find(length)) is None:
            raise OutOfMemoryError(
                f"metal: cannot allocate {size} bytes; the GPU can use {self._gpu.memory_bytes}, "
                f"and kernelkit has {self._in_use} in use"
            )
        block = _Block(handle, length, _native.Usage())
        block.pool = self
        return block

    def memory(self) -> base.Memory:
        self._gpu.check_process()
        self._settle_queues(False)
        with self._lock:
            self._sort_returned()
            return base.Memory(self._in_use, self._in_use + self._idle_bytes)

    def trim(self) -> None:
        self._gpu.check_process()
        self._settle_queues(True)
        with self._lock:
            self._sort_returned()
            self._idle.clear()
            self._idle_bytes = self._idle_count = 0
