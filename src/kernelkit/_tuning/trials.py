"""What all trials of one call share: the copies, the judge and the candidates."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from kernelkit._comparison.results import Mismatch
from kernelkit._runtime import scope
from kernelkit._tuning.calls import Call
from kernelkit._tuning.candidate import Abandoned, Candidate, Failed, queues_of
from kernelkit._tuning.judge import Judge
from kernelkit._tuning.results import Entry
from kernelkit._tuning.settings import Settings
from kernelkit._tuning.space import spell
from kernelkit._tuning.workspace import Workspace
from kernelkit.errors import LaunchError


def entry_for(candidate: Candidate, status: str, reason: str = "", time: float | None = None) -> Entry:
    return Entry(candidate.index, candidate.labels, status, time, " ".join(reason.split()), sorted(candidate.kernels))


class Trials:
    """It copies nothing until a candidate is asked for."""

    def __init__(self, function: Callable[..., Any], settings: Settings, call: Call) -> None:
        self._function, self.settings, self.call = function, settings, call
        self.earlier: Mapping[int, Entry] = {}  # the trials of a stored result
        self._candidates: dict[int, Candidate] = {}
        self._valid: dict[int, bool] = {}

    def refuse_in_capture(self) -> None:
        if scope.recorder() or any(queue.capturing for queue in queues_of(self.call.device)):
            problem = "cannot tune or check a function while a graph is being captured; call it once before"
            raise LaunchError(f"{self.call.name}: {problem}")

    @cached_property
    def workspace(self) -> Workspace:
        self.refuse_in_capture()
        return Workspace(self.call)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.workspace, self.settings, self._first)

    def is_valid(self, index: int) -> bool:
        if index not in self._valid:
            valid, config = self.settings.valid, self.settings.space.config(index)
            self._valid[index] = valid is None or bool(valid(config, *self.call.args, **self.call.kwargs))
        return self._valid[index]

    def candidate(self, index: int) -> Candidate:
        if index not in self._candidates:
            space, device = self.settings.space, self.call.device
            self._candidates[index] = Candidate(self._function, space, index, self.workspace, device)
        return self._candidates[index]

    def _first(self) -> Candidate:
        wrong = {index for index, entry in self.earlier.items() if entry.status == "wrong"}
        first = next(index for index in range(self.settings.space.size) if index not in wrong and self.is_valid(index))
        if first in self.earlier and self.earlier[first].faulted:
            name = spell(self.settings.space.labels(first))
            raise Abandoned(f"there is no reference, and the first configuration ({name}) has faulted the GPU")
        return self.candidate(first)

    def objection(self, candidate: Candidate) -> Entry | None:
        """None if it is right."""
        try:
            self.judge.require_right(candidate)
        except Mismatch as mismatch:
            return entry_for(candidate, "wrong", str(mismatch))
        except Failed as failure:
            return entry_for(candidate, "failed", str(failure))
        return None

    def close(self) -> None:
        """Frees the copies now: the judge and this refer to each other."""
        self._candidates.clear()
        for name in ("judge", "workspace"):
            vars(self).pop(name, None)
