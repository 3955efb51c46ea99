"""Times candidates in turns, so that a drifting clock speed favours none, and spends little on clear losers."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from functools import cached_property

from kernelkit._runtime import bench, devices
from kernelkit._tuning.calls import Arguments
from kernelkit._tuning.candidate import Candidate, Failed
from kernelkit._tuning.workspace import Workspace

# After each round of a heat, a candidate goes on only if its best sample is within this factor of the leader's time,
# plus these seconds: a single sample may have been held up by another program.
_HEAT = ((1.5, 0.05), (1.5, 0.0), (1.2, 0.0))
_FAR_BEHIND = 3.0
_CONTENDS, _MOST_CONTENDERS = 1.1, 8
_LEAST_FINAL_ROUNDS, _MOST_FINAL_ROUNDS, _FINAL_SECONDS = 2, 25, 0.25


class Stopwatch:
    """Each sample starts from fresh copies, since a kernel that works in place may drift to other speeds, or fault."""

    def __init__(self, workspace: Workspace, device: devices.Device) -> None:
        self._workspace, self._device = workspace, device
        self._arguments: Arguments = (), {}
        self._by_events: dict[int, bench.ByEvents] = {}

    @cached_property
    def sweep(self) -> bench.Sweep:
        return bench.Sweep(self._device)

    def sample(self, candidate: Candidate) -> float:
        self._arguments, backend = self._workspace.fill(self._workspace.start), self._device._backend
        if self._device is devices.host():
            # The caller waits for all of it, so all of it counts: Python, NumPy and lending too.
            with candidate.blamed():
                started = time.perf_counter()
                candidate.call(self._arguments)
            return time.perf_counter() - started
        sweep, call = self.sweep, lambda: candidate.call(self._arguments)
        with candidate.blamed():
            if not backend.shares_queues:
                return bench.by_launches(call, sweep, backend.default_queue)
            if sampler := self._by_events.get(candidate.index):
                return sampler()
            queues = candidate.queues[self._device]
            self._by_events[candidate.index] = bench.ByEvents(call, sweep, backend.default_queue, queues)
            return 0.0  # the first sample, which is dropped

    def close(self) -> None:
        self._by_events.clear()  # they refer to this, in a cycle that would keep the copies


class Race:
    def __init__(self, sample: Callable[[Candidate], float], on_failure: Callable[[Candidate, str], None]) -> None:
        self._sample, self._on_failure = sample, on_failure
        self._samples: dict[Candidate, list[float]] = {}
        self.best_time = math.inf  # as of the last heat

    @property
    def times(self) -> dict[Candidate, float]:
        """The fastest first."""
        medians = {candidate: statistics.median(samples) for candidate, samples in self._samples.items() if samples}
        return dict(sorted(medians.items(), key=lambda pair: pair[1]))

    def withdraw(self, candidate: Candidate) -> None:
        self._samples.pop(candidate, None)

    def _round(self, candidates: Sequence[Candidate], counts: bool = True) -> None:
        for candidate in filter(self._samples.__contains__, candidates):
            try:
                self._samples[candidate] += [self._sample(candidate)] * counts
            except Failed as failure:
                self.withdraw(candidate)
                self._on_failure(candidate, f"while it was timed: {failure}")

    def _within(self, limit: float, candidates: Sequence[Candidate]) -> list[Candidate]:
        return [each for each in candidates if each in self._samples and min(self._samples[each]) <= limit]

    def heat(self, newcomers: Sequence[Candidate], is_late: Callable[[], bool]) -> None:
        self._samples.update({candidate: [] for candidate in newcomers})
        self._round(newcomers, counts=False)
        earlier, remaining = self.best_time, newcomers
        for factor, slack in _HEAT:
            self._round(remaining)
            self.best_time = min([earlier, *map(statistics.median, filter(None, map(self._samples.get, newcomers)))])
            remaining = [] if is_late() else self._within(factor * self.best_time + slack, remaining)

    def final(self, is_late: Callable[[], bool]) -> None:
        """The contenders are chosen anew for each round, so one that leads on a few lucky samples gets more."""
        ends = time.perf_counter() + _FINAL_SECONDS
        for rounds in range(_MOST_FINAL_ROUNDS):
            times = self.times
            is_enough = rounds >= _LEAST_FINAL_ROUNDS and time.perf_counter() > ends
            if len(times) < 2 or is_enough or (rounds and is_late()):
                return
            ranked = list(times)
            close = self._within(_CONTENDS * times[ranked[0]], ranked)
            if len(close) < 2 and min(self._samples[ranked[1]]) > _FAR_BEHIND * times[ranked[0]]:
                return
            self._round(list(dict.fromkeys([*ranked[:2], *close]))[:_MOST_CONTENDERS])
