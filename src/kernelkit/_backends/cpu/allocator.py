"""Host memory, with a bounded pool of freed blocks."""

from __future__ import annotations

import os
import threading
from collections import deque

import numpy as np

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._lang.sizes import align_up
from kernelkit.errors import OutOfMemoryError

_ALIGNMENT = 256
_MOST_IDLE_BYTES = 256 << 20


class _Block(base.Allocation):
    __slots__ = ("pool", "size")
    pool: CpuAllocator
    size: int

    def __del__(self) -> None:
        if self.is_too_late():
            return
        self.pool.returned.append((self.size, self.handle, self.address))
        if self.pool.settling.acquire(blocking=False):
            try:
                self.pool.settle()
            finally:
                self.pool.settling.release()


class CpuAllocator(base.Allocator):
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        # A destructor can run in the middle of anything, so it only queues its block if the pool is busy.
        self.returned: deque[tuple[int, object, int]] = deque()
        self.settling = threading.Lock()
        os.register_at_fork(after_in_child=self._renew_lock)
        self._idle: dict[int, list[tuple[object, int]]] = {}
        self._in_use = self._idle_bytes = 0

    def _renew_lock(self) -> None:
        self.settling = threading.Lock()

    def settle(self) -> None:
        while self.returned:
            size, storage, address = self.returned.popleft()
            self._in_use -= size
            if self._idle_bytes + size <= _MOST_IDLE_BYTES:
                self._idle.setdefault(size, []).append((storage, address))
                self._idle_bytes += size

    def allocate(self, size: int, queue: base.Queue) -> base.Allocation:
        # Eight sizes per doubling, so that blocks fit again and waste an eighth at most.
        asked, size = size, align_up(max(size, 1), max(_ALIGNMENT, 1 << max(size.bit_length() - 4, 0)))
        with self.settling:
            self.settle()
            if self._idle.get(size):
                storage, address = self._idle[size].pop()
                self._idle_bytes -= size
            else:
                storage, address = self._from_system(size, asked)
            self._in_use += size
        block = _Block(storage, address, _native.Usage())
        block.pool, block.size = self, size
        return block

    def _from_system(self, size: int, asked: int) -> tuple[object, int]:
        # A system that overcommits would grant any size, and kill the process later.
        for _ in range(2 if size <= self._capacity else 0):
            try:
                storage = np.empty(size + _ALIGNMENT, np.uint8)
                return storage, align_up(storage.ctypes.data, _ALIGNMENT)
            except (MemoryError, ValueError):
                self._drop_idle()
        figures = f"the machine has {self._capacity}, and kernelkit has {self._in_use} in use"
        raise OutOfMemoryError(f"cpu: cannot allocate {asked} bytes; {figures}")

    def _drop_idle(self) -> None:
        self._idle.clear()
        self._idle_bytes = 0

    def memory(self) -> base.Memory:
        with self.settling:
            self.settle()
            return base.Memory(self._in_use, self._in_use + self._idle_bytes)

    def trim(self) -> None:
        with self.settling:
            self.settle()
            self._drop_idle()
