"""kk.bench."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from kernelkit._backends import base
from kernelkit._runtime import devices, interop, profiling, reports, scope
from kernelkit._runtime.creation import zeros
from kernelkit._runtime.kernel import Kernel
from kernelkit._runtime.program import kernel
from kernelkit.errors import ArgumentError

_SECONDS, _LEAST_SAMPLES, _MOST_SAMPLES = 0.2, 5, 100
_MOST_SWEEPS = 400


@dataclass(frozen=True)
class Timing:
    """In seconds of device time."""

    median: float
    min: float
    max: float

    def __repr__(self) -> str:
        return f"<kernelkit timing: {reports.show_times(self, 'median', 'min', 'max')}>"


def _own_launches(fn: Callable[[], object]) -> list[profiling.Span]:
    with profiling.Profile(only_thread=threading.get_ident()) as launches:
        fn()
    spans = launches._read(wait=True)
    for track in launches._tracks.values():
        track.queue.synchronize()  # raises any fault
    return spans


@cache
def sweep_kernel() -> Kernel:
    return kernel(Path(__file__).with_name("sweep_cache.metal"))


class Sweep:
    """Fills the device's caches with other data."""

    def __init__(self, device: devices.Device) -> None:
        self._count = device._backend.sweep_bytes // 16
        self._buffer = zeros(self._count * 4, "uint32", device=device)

    def __call__(self) -> None:
        with scope.outside(streams_too=True):
            sweep_kernel()(self._buffer, threads=self._count)


def _time_covered(spans: list[profiling.Span]) -> float:
    total, reached = 0.0, -math.inf
    for span in sorted(spans, key=lambda span: span.start):
        total += max(span.start + span.duration - max(span.start, reached), 0)
        reached = max(reached, span.start + span.duration)
    return total


def by_launches(fn: Callable[[], object], sweep: Sweep, queue: base.Queue) -> float:
    """With no launch, the work is the host's own."""
    sweep()
    queue.synchronize()
    started = time.perf_counter()
    spans = _own_launches(fn)
    return _time_covered(spans) if spans else time.perf_counter() - started


class ByEvents:
    """Counts other libraries' work too. The device sweeps until the host has queued it all, so no gap counts."""

    def __init__(self, fn: Callable[[], object], sweep: Sweep, first: base.Queue, queues: set[base.Queue]) -> None:
        """It calls `fn` once, to see how long the host takes."""
        self._fn, self._sweep, self._first, self._others = fn, sweep, first, queues - {first}
        sweep()
        start = first.mark(False)
        sweep()
        (end := first.mark(False)).synchronize()
        started = time.perf_counter()
        fn()
        lead = 2 * (time.perf_counter() - started) + 1e-4
        self._sweeps = min(math.ceil(lead / max(end.since(start), 1e-6)), _MOST_SWEEPS)

    def __call__(self) -> float:
        for _ in range(self._sweeps):
            self._sweep()
        start = self._first.mark(False)
        for queue in self._others:
            queue.wait(start)
        self._fn()
        for queue in self._others:
            self._first.wait(queue.mark(False))
        (end := self._first.mark(False)).synchronize()
        return end.since(start)


def bench(fn: Callable[[], object]) -> Timing:
    """The device time of `fn()`, which is called many times: warmed up, and each time with a cold L2."""
    if not callable(fn):
        raise ArgumentError(f"bench takes a function, such as `lambda: kernel(...)`, not {type(fn).__name__}")
    scope.refuse_in_capture("run a benchmark")
    tracks = {span.track for span in _own_launches(fn)}
    used = [devices.device_with_key(track.device.key) for track in tracks] or [devices.device_to_use(None)]
    device = next((each for each in used if each is not devices.host()), used[0])
    backend, sweep = device._backend, Sweep(device)
    sample: Callable[[], float] = partial(by_launches, fn, sweep, backend.default_queue)
    if backend.shares_queues:
        queues = {track.queue for track in tracks if track.device is backend} | interop.current_queues(backend)
        sample = ByEvents(fn, sweep, backend.default_queue, queues)
    sample()
    times, deadline = list[float](), time.perf_counter() + _SECONDS
    while len(times) < _LEAST_SAMPLES or (len(times) < _MOST_SAMPLES and time.perf_counter() < deadline):
        times.append(sample())
    times.sort()
    return Timing((times[len(times) // 2] + times[(len(times) - 1) // 2]) / 2, times[0], times[-1])
