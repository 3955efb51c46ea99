"""Committed command buffers, and the events that stand for some of them."""

from __future__ import annotations

from collections.abc import Sequence

from kernelkit._backends.metal import api
from kernelkit.errors import KernelFault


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
    def is_unreported_fault(self) -> bool:
        return self.outcome is not None and self.outcome.error is not None and not self.is_reported


class MetalEvent:
    """An error belongs to one command buffer and stops no later one, so an event checks each that it covers."""

    def __init__(self, submissions: Sequence[Submission], latest: Submission | None) -> None:
        self._submissions, self._latest = submissions, latest

    @property
    def done(self) -> bool:
        return self._check(wait=False)

    def synchronize(self) -> None:
        self._check(wait=True)

    def gpu_times(self) -> tuple[float, float] | None:
        """When the last work before it started and ended, in seconds on the GPU's clock. It waits for that."""
        self.synchronize()
        outcome = self._latest.outcome if self._latest and self._latest.has_ended(wait=True) else None
        return (outcome.started, outcome.ended) if outcome else None

    def _check(self, wait: bool) -> bool:
        if not all(each.has_ended(wait) for each in self._submissions):
            return False
        failed = [(each, each.outcome) for each in self._submissions if each.outcome and each.outcome.error is not None]
        if not failed:
            return True
        for each, _ in failed:
            each.is_reported = True
        first, outcome = failed[0]
        others = ", ".join(dict.fromkeys(each.label for each, _ in failed[1:]))
        raise KernelFault(
            f"{first.label} failed on the GPU: {outcome.error}" + f"; later, so did {others}" * bool(others),
            kind="out-of-bounds" if outcome.error_code == api.MTLCommandBufferErrorPageFault else "device",
        )
