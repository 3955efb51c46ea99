"""A Metal command queue. Each operation is one command buffer."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from kernelkit import _native
from kernelkit._backends import base, collector
from kernelkit._backends.metal import api, bytewise
from kernelkit._backends.metal.buffers import Buffer, temporary
from kernelkit._backends.metal.module import MetalFunction
from kernelkit._backends.metal.submissions import MetalEvent, Submission
from kernelkit.errors import UnsupportedError

_MOST_PENDING = 256
_MOST_FAULTS_KEPT = 16
_MOST_INLINE_BYTES = 4096  # of setBytes


def _buffer_of(place: base.Place) -> Buffer:
    assert isinstance(place.allocation, Buffer)
    return place.allocation


class MetalQueue(_native.Queue):
    capturing = is_synchronous = False
    staging = cuda_handle = None

    def __init__(self, gpu: api.Gpu) -> None:
        super().__init__()
        self._gpu = gpu
        # With room to spare, so that it is never Metal that blocks while the lock is held.
        self._handle = gpu.new_queue(2 * _MOST_PENDING)
        # For a buffer in constant memory. Other makers' GPUs have asked for as much as 256.
        self._constant_alignment = 4 if gpu.is_in_family(api.MTLGPUFamilyApple2) else 256
        self._lock = threading.RLock()  # letting go of an array can run any code
        self._pending: deque[Submission] = deque()
        self._faults: list[Submission] = []  # until work is queued after their report
        self._latest: Submission | None = None
        self._is_watched = False

    def launch(
        self,
        function: MetalFunction,
        geometry: _native.Geometry,
        parameters: bytes,
        buffers: Sequence[tuple[int, base.Allocation, int, bool]],
    ) -> None:
        places, uses = {}, []
        for position, allocation, offset, written in buffers:
            if not isinstance(allocation, Buffer):
                raise UnsupportedError(
                    f"{function.name}: argument {function.name_at(position)!r}: Metal binds buffers, not addresses, "
                    "and so cannot take a kk.Pointer; pass an array"
                )
            places[position] = allocation, offset
            uses.append((allocation, written))
        bound, values = list[tuple[int, api.Object, int]](), list[tuple[int, bytes]]()
        for slot in function.slots:
            buffer, offset = places.get(slot.position, (None, 0))
            if not slot.is_pointer:
                value = parameters[slot.position : slot.position + slot.size]
                if slot.size <= _MOST_INLINE_BYTES:
                    values.append((slot.number, value))
                    continue
                buffer = temporary(self._gpu, slot.size)
                self._gpu.contents(buffer.handle)[: slot.size] = value
            if buffer is None or offset >= buffer.length:  # None, or an empty array
                bound.append((slot.number, None, 0))
                continue
            if slot.is_constant and offset % self._constant_alignment:
                buffer, offset = self._realigned(buffer, offset)
            bound.append((slot.number, buffer.handle, offset))
        is_ragged = geometry.threads != [a * b for a, b in zip(geometry.grid, geometry.block, strict=True)]
        extent, lengths = geometry.threads if is_ragged else geometry.grid, function.threadgroup_lengths(parameters)
        dispatch = api.Dispatch(function.pipeline, bound, values, lengths, extent, geometry.block, is_ragged)
        self._submit(function.name, dispatch, uses)

    def _realigned(self, buffer: Buffer, offset: int) -> tuple[Buffer, int]:
        """A shifted copy. It is of the whole buffer, since a view with strides may reach anywhere in it."""
        shift = -offset % self._constant_alignment
        moved = temporary(self._gpu, shift + buffer.length)
        self.copy(base.Place(moved, shift), base.Place(buffer, 0), buffer.length)
        return moved, shift + offset

    def _submit(
        self, label: str, command: api.Dispatch | api.Copy | api.Clear, uses: Sequence[tuple[Buffer, bool]]
    ) -> None:
        self._gpu.check_process()
        exposed = [(buffer, written) for buffer, written in uses if buffer.is_exposed]
        for buffer, written in exposed:
            buffer.wait_for_owner(written)
        with self._lock:
            if len(self._pending) >= _MOST_PENDING:
                self._pending[0].has_ended(wait=True)
            self._retire()
            self._faults = [each for each in self._faults if not each.is_reported]
            self._latest = Submission(self._gpu, self._gpu.submit(self._handle, command), label, uses)
            self._pending.append(self._latest)
            if not self._is_watched:
                self._is_watched = True
                collector.watch(self)
        # Even after a mere read, or the other library could overwrite the buffer too early.
        if exposed:
            self.synchronize()

    def _retire(self) -> None:
        while self._pending and (oldest := self._pending[0]).has_ended(wait=False):
            if self._pending and self._pending[0] is oldest:  # unless letting go of its arrays came back here
                self._pending.popleft()
                if oldest.is_fault and len(self._faults) < _MOST_FAULTS_KEPT:
                    self._faults.append(oldest)

    def collect(self) -> bool:
        """For the collector: lets go of finished work, and says whether there is more."""
        with self._lock:
            self._retire()
            self._is_watched = bool(self._pending)
            return self._is_watched

    def settle(self, wait: bool) -> None:
        """Lets go of finished work. Its errors are kept for the next event."""
        with self._lock:
            pending = list(self._pending) if wait else []
        for submission in pending:
            submission.has_ended(wait=True)
        with self._lock:
            self._retire()

    def _host_bytes(self, place: base.Place, size: int, writes: bool) -> base.HostBytes:
        """Shared memory is not synchronised by itself. The caller keeps the allocation alive."""
        buffer = _buffer_of(place)
        buffer.wait_for_owner(writes)
        self.synchronize()
        return np.frombuffer(self._gpu.contents(buffer.handle), np.uint8, size, place.offset)

    def upload(self, target: base.Place, data: base.HostBytes) -> None:
        if not data.size:
            return
        if _buffer_of(target).is_shared:
            self._host_bytes(target, data.size, writes=True)[:] = data
        else:
            staging = base.Place(temporary(self._gpu, data.size), 0)
            self.upload(staging, data)
            self.copy(target, staging, data.size)

    def download(self, data: base.HostBytes, source: base.Place) -> None:
        if not data.size:
            return
        if not _buffer_of(source).is_shared:
            staging = base.Place(temporary(self._gpu, data.size), 0)
            self.copy(staging, source, data.size)
            source = staging
        data[:] = self._host_bytes(source, data.size, writes=False)

    def copy(self, target: base.Place, source: base.Place, size: int) -> None:
        if size:
            to, from_ = _buffer_of(target), _buffer_of(source)
            command = api.Copy(to.handle, target.offset, from_.handle, source.offset, size)
            self._submit("a copy", bytewise.feasible(self._gpu, command), [(to, True), (from_, False)])

    def clear(self, target: base.Place, size: int) -> None:
        if size:
            buffer = _buffer_of(target)
            command = api.Clear(buffer.handle, target.offset, size)
            self._submit("a fill", bytewise.feasible(self._gpu, command), [(buffer, True)])

    def _event(self, with_reported_faults: bool) -> MetalEvent:
        self._gpu.check_process()
        with self._lock:
            covered = [each for each in (*self._faults, *self._pending) if not each.outcome or each.is_fault]
            return MetalEvent([each for each in covered if with_reported_faults or not each.is_reported], self._latest)

    def record(self) -> MetalEvent:
        return self._event(with_reported_faults=False)

    def mark(self, sleeps: bool) -> MetalEvent:
        return self._event(with_reported_faults=True)

    def time(self, launch: _native.StoredLaunch) -> base.Timed:
        with self._lock:
            queued = time.perf_counter()
            launch(self)
            own = self._latest
        assert own is not None
        return base.Timed(MetalEvent([own], own, at_start=True), MetalEvent([own], own), queued)

    def release(self) -> None:
        self.settle(wait=False)

    @property
    def is_idle(self) -> bool:
        self.release()
        return not (self._pending or self._faults)

    def wait(self, event: MetalEvent) -> None:
        """On the host. A wait on the GPU would never end if the command buffer that signals it failed."""
        event.synchronize()
