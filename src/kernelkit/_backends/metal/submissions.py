"""Committed command buffers, and the events that stand for some of them."""

from __future__ import annotations

import time
from collections.abc import Sequence

from kernelkit._backends.metal import api
from kernelkit.errors import Error, KernelFault


class Submission:
    def __init__(self, gpu: api.Gpu, commands: api.Object, label: str, held: object) -> None:
        """`held` is kept alive until the command buffer has ended."""
        self.label = label
        self.outcome: api.Outcome | None = None
        self.is_reported = False  # whether its error has been raised
        self._gpu, self._commands, self._held = gpu, commands, held

    def has_ended(self, wait: bool) -> bool:
        commands = self._commands
        if commands is not None and (outcome := self._gpu.outcome(commands, wait)):
            self.outcome = outcome
            self._commands = self._held = None
        return self.outcome is not None

    @property
    def is_fault(self) -> bool:
        return self.outcome is not None and self.outcome.error is not None


class MetalEvent:
    """An error belongs to one command buffer and stops no later one, so an event checks each that it covers."""

    def __init__(self, submissions: Sequence[Submission], latest: Submission | None, at_start: bool = False) -> None:
        """Its time is that of the end of `latest`, or of its start."""
        self._submissions, self._latest, self._at_start = submissions, latest, at_start
        # On macOS this is the clock of a command buffer's times too.
        self._made = time.monotonic() if latest is None or latest not in submissions else 0

    @property
    def has_ended(self) -> bool:
        return all(each.has_ended(wait=False) for each in self._submissions)

    def outcome(self) -> Error | None:
        try:
            for each in self._submissions:
                each.has_ended(wait=True)
        except Error as error:  # after a fork
            return error
        failed = [each for each in self._submissions if each.is_fault]
        if not failed or not (first := failed[0].outcome):
            return None
        others = ", ".join(dict.fromkeys(each.label for each in failed[1:]))
        return KernelFault(
            f"{failed[0].label} failed on the GPU: {first.error}"
            + f"; later, so did {others}" * bool(others)
            + ". The device is not lost",
            kind="out-of-bounds" if first.error_code == api.MTLCommandBufferErrorPageFault else "device",
        )

    def synchronize(self) -> None:
        if error := self.outcome():
            for each in self._submissions:
                each.is_reported = True
            raise error

    def gpu_times(self) -> tuple[float, float] | None:
        """When the last work before it started and ended, in seconds on the GPU's clock. It waits for that."""
        outcome = self._latest.outcome if self._latest and self._latest.has_ended(wait=True) else None
        return (outcome.started, outcome.ended) if outcome else None

    def since(self, earlier: MetalEvent) -> float:
        return self._time() - earlier._time()

    def _time(self) -> float:
        started, ended = self.gpu_times() or (0, 0)
        return max(self._made, started if self._at_start else ended)
