"""Metal buffers as allocations."""

from __future__ import annotations

from collections.abc import Callable

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._backends.metal import api
from kernelkit.errors import OutOfMemoryError


class Buffer(base.Allocation):
    """Its handle is the `MTLBuffer`, or None for another library's empty array."""

    __slots__ = ("is_exposed", "is_shared", "length")

    def __init__(self, handle: api.Object, length: int, usage: _native.Usage | None = None) -> None:
        super().__init__(handle, 0, usage)
        self.length = length
        self.is_shared = True  # the host can reach its contents
        self.is_exposed = False  # another library uses it too, and that library's queues cannot wait for ours

    def wait_for_owner(self, writes: bool) -> None:
        """For the work that another library has pending on it."""


class ForeignBuffer(Buffer):
    __slots__ = ("_owner", "_wait")

    def __init__(self, gpu: api.Gpu, pointer: int, owner: object, wait: Callable[[bool], None]) -> None:
        handle, length, is_shared = gpu.buffer_at(pointer) if pointer else (None, 0, True)
        super().__init__(handle, length)
        self.is_shared, self.is_exposed = is_shared, True
        # The `MTLBuffer` alone would not do: its library hands it to another array once the owner is gone.
        self._owner, self._wait = owner, wait

    def wait_for_owner(self, writes: bool) -> None:
        self._wait(writes)


def temporary(gpu: api.Gpu, length: int) -> Buffer:
    """For one operation, outside the pool."""
    handle = gpu.new_buffer(length) if length <= gpu.max_buffer_bytes else None
    if handle is None:
        raise OutOfMemoryError(f"metal: cannot allocate {length} bytes for a temporary buffer")
    return Buffer(handle, length)
