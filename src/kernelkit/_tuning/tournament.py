"""Tunes one call. In each batch, candidates compile together, are checked as they come, and are then timed."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

from kernelkit._runtime import bench, devices
from kernelkit._runtime.reports import show_time
from kernelkit._tuning import screening
from kernelkit._tuning.candidate import Abandoned, Candidate, Failed
from kernelkit._tuning.progress import Show, progress_bar
from kernelkit._tuning.results import Entry, Result
from kernelkit._tuning.search import Search
from kernelkit._tuning.space import spell
from kernelkit._tuning.timing import Race, Stopwatch
from kernelkit._tuning.trials import Trials, entry_for

_MOST_WORKERS = 32
_FIRST_BATCH = 8  # of a search, which needs so many times to go by
_GRACE = 32  # trials that are made even past the deadline, while none is right
_MOST_LISTED = 8


def nothing_right(entries: list[Entry], size: int) -> Abandoned:
    counts = ", ".join(f"{count:,} {status}" for status, count in Counter(e.status for e in entries).items())
    untried = f", {size - len(entries):,} not tried" * (len(entries) < size)
    telling = sorted(entries, key=lambda entry: entry.status == "skipped")[:_MOST_LISTED]
    lines = "".join(f"\n  {spell(entry.config)}: {entry.status}: {entry.reason}" for entry in telling)
    return Abandoned(f"no configuration is right ({counts}{untried}):{lines}")


class Tournament:
    def __init__(self, trials: Trials, result: Result) -> None:
        """It adds to `result`, whose ranking, if it has one, holds nothing that suits this call."""
        self._trials, self._result, self._settings = trials, result, trials.settings
        self._began = time.perf_counter()
        self._workers = min(max(devices.host().limits.multiprocessors, 2), _MOST_WORKERS)
        self._budget = min(self._settings.max_trials or math.inf, self._settings.space.size)
        self._is_exhaustive = self._budget == self._settings.space.size and self._settings.max_seconds is None
        self._entries: dict[int, Entry] = {}
        self._right: list[Candidate] = []
        self._tried = 0
        self.limits_reached: dict[str, Any] = {}  # the budget that has left configurations untried
        self._stopwatch = Stopwatch(trials.workspace, trials.call.device)
        self._race = Race(self._stopwatch.sample, partial(_note, self._entries, "failed"))

    def run(self) -> list[Entry]:
        """The new trials. Those that are ok come first, by their times."""
        pool = ThreadPoolExecutor(self._workers, "kernelkit-compile")
        try:
            with progress_bar(f"tuning {self._trials.call.name}") as show:
                self._search(pool, show)
                self._drop_those_that_need_zeros()
                self._race.final(self._is_late)
                self._check_the_winner_again()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            self._stopwatch.close()
        timed = [entry_for(candidate, "ok", time=seconds) for candidate, seconds in self._race.times.items()]
        return timed + list(self._entries.values())

    def _is_late(self) -> bool:
        return time.perf_counter() - self._began > (self._settings.max_seconds or math.inf)

    def _is_over(self) -> bool:
        return self._is_late() and (bool(self._right) or self._tried >= _GRACE)

    def _admits(self, index: int) -> bool:
        known = self._result.trials.get(index)
        if known and (known.faulted or known.status in ("ok", "wrong")):
            return False
        if not self._trials.is_valid(index):
            self._entries[index] = Entry(index, self._settings.space.labels(index), "skipped", reason="it is not valid")
            return False
        return True

    def _batch_size(self) -> int:
        if self._is_exhaustive:
            return 4 * self._workers
        # Small enough for the search to learn in between.
        size = min(self._workers, math.ceil(self._budget / 3))
        return size if self._tried else max(size, min(_FIRST_BATCH, int(self._budget) // 2))

    def _search(self, pool: ThreadPoolExecutor, show: Show) -> None:
        search = Search(self._settings.space, self._admits, self._is_exhaustive)
        helpers = self._compile_helpers(pool)
        while self._tried < self._budget and not self._is_over():
            times = {} if self._is_exhaustive else self._times()
            if not (batch := search.propose(min(self._batch_size(), int(self._budget) - self._tried), times)):
                return
            before = len(self._right)
            self._check(list(map(self._trials.candidate, batch)), pool, show)
            wait(helpers)
            self._race.heat(self._right[before:], self._is_late)
        if len(self._entries) + len(self._race.times) < self._settings.space.size:
            trials, seconds = int(self._budget), float(self._settings.max_seconds or 0)
            self.limits_reached = {"max_trials": trials} if self._tried >= trials else {"max_seconds": seconds}

    def _times(self) -> dict[int, float | None]:
        untimed = {index: None for index, entry in self._entries.items() if entry.status != "skipped"}
        return {**untimed, **{candidate.index: seconds for candidate, seconds in self._race.times.items()}}

    def _compile_helpers(self, pool: ThreadPoolExecutor) -> list[Future[object]]:
        """Those that a GPU needs for timing and comparing."""
        device = self._trials.call.device
        if device is devices.host():
            return []
        needs_screen = any(map(screening.is_worthwhile, self._trials.workspace.blocks))
        return [
            pool.submit(each.compile, device) for each in [bench.sweep_kernel(), *[screening.kernel()] * needs_screen]
        ]

    def _check(self, batch: list[Candidate], pool: ThreadPoolExecutor, show: Show) -> None:
        """No compile is left running when this returns, since it would disturb the timing."""
        waiting: deque[tuple[Candidate, Future[None] | None]] = deque((candidate, None) for candidate in batch)
        while waiting and not self._is_over():
            candidate, compiling = waiting.popleft()
            if compiling:
                if self._settings.reference:
                    self._trials.judge.prepare()  # while the compilers work
                compiling.result()
            if self._advance(candidate, pool, waiting):
                self._tried += 1
                self._show(show)
        wait([compiling for _, compiling in waiting if compiling and not compiling.cancel()])

    def _advance(
        self, candidate: Candidate, pool: ThreadPoolExecutor, waiting: deque[tuple[Candidate, Future[None] | None]]
    ) -> bool:
        """Whether that has decided its trial."""
        with suppress(Failed):  # the judge meets it again, and knows whether tuning can go on
            if job := candidate.next_compile():
                waiting.append((candidate, pool.submit(job)))
                return False
        if objection := self._trials.objection(candidate):
            self._entries[candidate.index] = objection
        else:
            self._right.append(candidate)
        return True

    def _show(self, show: Show) -> None:
        skipped = len(self._entries) + len(self._right) - self._tried if self._is_exhaustive else 0
        elapsed = (time.perf_counter() - self._began) / (self._settings.max_seconds or math.inf)
        best = self._race.best_time
        note = f"{self._tried:,} tried" + ("" if best == math.inf else f", best {show_time(best)}")
        show(min(max((self._tried + max(skipped, 0)) / self._budget, elapsed), 1), note)

    def _drop_those_that_need_zeros(self) -> None:
        for index, reason in self._trials.judge.right_only_on_zeros(list(self._race.times)).items():
            candidate = self._trials.candidate(index)
            self._race.withdraw(candidate)
            _note(self._entries, "wrong", candidate, reason)

    def _check_the_winner_again(self) -> None:
        """A kernel with a race may have been right by luck."""
        for candidate in self._race.times:
            if (objection := self._trials.objection(candidate)) is None:
                return
            self._race.withdraw(candidate)
            _note(self._entries, objection.status, candidate, f"only in a later run: {objection.reason}")


def _note(entries: dict[int, Entry], status: str, candidate: Candidate, reason: str) -> None:
    entries[candidate.index] = entry_for(candidate, status, reason)
