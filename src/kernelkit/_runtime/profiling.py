"""kk.profile: the device's timestamps around every launch."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime.devices import device_with_key
from kernelkit.errors import ArgumentError

_READ_EVERY = 1024  # launches; so that a long profile does not hoard the device's events

active: list[Profile] = []
_changing = threading.Lock()


class Track(NamedTuple):
    device: base.Device
    queue: base.Queue
    thread: int  # 0, unless each thread runs its own launches


class Span(NamedTuple):
    name: str
    track: Track
    start: float  # in seconds since the profile began
    duration: float


@dataclass(frozen=True)
class Stats:
    """Of one kernel's launches, in seconds of device time."""

    count: int
    total: float
    mean: float
    min: float
    max: float

    def __repr__(self) -> str:
        from kernelkit._runtime.reports import show_times

        return f"<kernelkit stats: count {self.count:,}, {show_times(self, 'total', 'mean', 'min', 'max')}>"


def observe(device: base.Device, queue: base.Queue, launch: _native.StoredLaunch) -> None:
    if queue.times_itself:
        return launch(queue)
    timed = cast(base.TimedQueue, queue).time(launch)
    for each in active:
        each._add(launch.name, device, queue, timed)
    return None


class Profile:
    """The launches of all threads while it is entered. Its figures wait for those to end."""

    def __init__(self, only_thread: int = 0) -> None:
        self._only_thread, self._timeline = only_thread, _native.Timeline(only_thread)
        self._began: float | None = None
        self._unread: deque[tuple[str, Track, base.Event, base.Event, float]] = deque()
        self._reading = threading.Lock()
        self._spans: list[Span] = []
        self._failed = 0
        self._tracks: dict[tuple[base.Queue, int], Track] = {}
        # The latest start on each track, and the first on each device. A driver's differences have few digits.
        self._anchors: dict[object, tuple[base.Event, float]] = {}

    def __enter__(self) -> Self:
        global active
        with _changing:
            if self in active:
                raise ArgumentError("this profile has been entered already")
            self._began = self._began or time.perf_counter()
            active = [*active, self]
            _native.set_observer(observe)
            self._timeline.open()
        return self

    def __exit__(self, *error: object) -> None:
        global active
        with _changing:
            active = [each for each in active if each is not self]
            _native.set_observer(observe if active else None)
            self._timeline.close()

    def _track(self, device: base.Device, queue: base.Queue) -> Track:
        key = queue, threading.get_ident() if queue.is_synchronous else 0
        return self._tracks.get(key) or self._tracks.setdefault(key, Track(device, *key))

    def _add(self, name: str, device: base.Device, queue: base.Queue, timed: base.Timed) -> None:
        if self._only_thread not in (0, threading.get_ident()):
            return
        self._unread.append((name, self._track(device, queue), timed.start, timed.end, timed.queued))
        if not len(self._unread) % _READ_EVERY:
            self._read(wait=False)

    def _read(self, wait: bool) -> list[Span]:
        if not self._reading.acquire(blocking=wait):
            return self._spans
        try:
            for _ in range(len(self._unread)):
                name, track, start, end, queued = self._unread[0]
                if not (wait or end.has_ended):
                    break
                if end.outcome() is None:
                    self._spans.append(Span(name, track, self._time_of(start, track, queued), end.since(start)))
                else:
                    self._failed += 1
                self._unread.popleft()
            if wait:
                self._read_timeline()
        finally:
            self._reading.release()
        return self._spans

    def _read_timeline(self) -> None:
        for name, queue, start, duration in self._timeline.take():
            track = self._tracks.get((queue, 0)) or self._track(device_with_key(queue.device_key)._backend, queue)
            if start is None or duration is None:
                self._failed += 1
            else:
                self._spans.append(Span(name, track, start - (self._began or 0), duration))

    def _time_of(self, start: base.Event, track: Track, queued: float) -> float:
        first = self._anchors.setdefault(track.device, (start, queued - (self._began or 0)))
        anchor, anchor_time = self._anchors.get(track, first)
        moment = anchor_time + start.since(anchor)
        self._anchors[track] = start, moment
        return moment

    @property
    def stats(self) -> dict[str, Stats]:
        """By kernel name, the greatest total first."""
        durations: dict[str, list[float]] = {}
        for span in self._read(wait=True):
            durations.setdefault(span.name, []).append(span.duration)
        ranked = sorted(durations.items(), key=lambda item: -sum(item[1]))
        return {name: Stats(len(all), sum(all), sum(all) / len(all), min(all), max(all)) for name, all in ranked}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace for Perfetto or chrome://tracing, with a track for each stream."""
        from kernelkit._runtime.reports import write_trace

        write_trace(self._read(wait=True), path)

    def __str__(self) -> str:
        from kernelkit._runtime.reports import table

        return table(self.stats, self._failed).text()

    def _repr_html_(self) -> str:
        from kernelkit._runtime.reports import table

        return table(self.stats, self._failed).html()

    def __repr__(self) -> str:
        count = len(self._spans) + len(self._unread) + len(self._timeline)
        return f"<kernelkit profile of {count:,} launch{'es' * (count != 1)}>"


def profile() -> Profile:
    """Times every launch on its device: `with kk.profile() as p:`."""
    return Profile()
