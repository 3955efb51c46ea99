"""Finds the configuration for a call: from memory, from a stored result, or by tuning."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace

from kernelkit._runtime import sanitizing
from kernelkit._tuning import lapsing
from kernelkit._tuning.calls import Key
from kernelkit._tuning.candidate import Candidate, DeviceLost, Failed
from kernelkit._tuning.identity import Identity
from kernelkit._tuning.kernels import digest
from kernelkit._tuning.results import Entry, Result
from kernelkit._tuning.store import Slot
from kernelkit._tuning.tournament import Tournament, nothing_right
from kernelkit._tuning.trials import Trials, entry_for

_log = logging.getLogger("kernelkit")
_MOST_CHECKED = 1024


@dataclass
class Knowledge:
    """What this process knows of one key."""

    result: Result | None = None
    is_stored: bool = False
    # By exact key and configuration: None for one that is right there, else what is wrong with it.
    verdicts: dict[str, dict[int, Entry | None]] = field(default_factory=dict)


class Choice:
    def __init__(self, name: str, identity: Identity, key: Key, known: Knowledge, trials: Trials) -> None:
        self._name, self._identity, self._key, self._known, self._trials = name, identity, key, known, trials
        self._slot = Slot(name, identity.portable, key.device, key.arguments)
        self._result = known.result or self._blank()
        self._seen: Result | None = None  # on disk
        self.has_tuned = False

    @property
    def verdicts(self) -> dict[int, Entry | None]:
        if self._key.exact not in self._known.verdicts and len(self._known.verdicts) >= _MOST_CHECKED:
            del self._known.verdicts[next(iter(self._known.verdicts))]
        return self._known.verdicts.setdefault(self._key.exact, {})

    def _blank(self) -> Result:
        return Result(self._name, self._identity.portable, *self._key)

    def make(self, afresh: bool) -> tuple[Result, int]:
        """With `afresh`, it looks again at what is stored and at the kernels."""
        try:
            if afresh or self._known.result is None:
                self._take_up(self._slot.load() or (None if self._known.is_stored else self._known.result))
            if (index := self._first_right()) is None:
                self._trials.refuse_in_capture()
                with self._slot.lock():
                    # Another process may have done the work meanwhile.
                    if (latest := self._slot.load()) and latest != self._seen:
                        self._take_up(latest)
                    if (index := self._first_right()) is None:
                        index = self._tune()
        except DeviceLost as lost:
            self._store_fault(lost.candidate)
            raise
        return self._result, index

    def _take_up(self, result: Result | None) -> None:
        self._seen, earlier = result, self._known.result
        self._result = result or self._blank()
        if result and not lapsing.still_holds(result, self._trials, self._identity, self._key.exact):
            _log.info("%s: its tuning result has lapsed, since a kernel or the budget has changed", self._name)
            self._result = self._blank()
        if earlier is None or earlier.created != self._result.created:
            self._known.verdicts = {}
        self._known.result = self._result if self._result.trials else None
        self._known.is_stored = self._known.is_stored or result is not earlier

    def _first_right(self) -> int | None:
        self._trials.earlier = self._result.trials
        verdicts = self.verdicts
        for index in filter(self._trials.is_valid, self._result.ranking):
            if index not in verdicts:
                verdicts[index] = self._confirm(self._trials.candidate(index))
            if verdicts[index] is None:
                return index
        return None

    def _proof(self, candidate: Candidate) -> str:
        """Stands for this very code having been right for these very shapes."""
        return digest(self._key.exact, candidate.index, self._identity.local, sorted(candidate.builds))

    def _confirm(self, candidate: Candidate) -> Entry | None:
        try:
            candidate.run(self._trials.workspace.start)
        except Failed as failure:
            return entry_for(candidate, "failed", str(failure))
        if self._proof(candidate) in self._result.checked:
            return None
        if objection := self._trials.objection(candidate):
            return objection
        with self._slot.lock():
            self._result.checked = [*self._result.checked, self._proof(candidate)][-_MOST_CHECKED:]
            if (latest := self._slot.load()) and latest.created == self._result.created:
                latest.checked = [*latest.checked, self._proof(candidate)][-_MOST_CHECKED:]
                self._slot.save(latest)
        return None

    def _keep(self, entries: list[Entry], proofs: list[str]) -> None:
        trials = self._result.trials | {entry.index: entry for entry in entries}
        ranking = [
            index for index in (*self._result.ranking, *(e.index for e in entries)) if trials[index].status == "ok"
        ]
        checked = [*self._result.checked, *proofs]
        self._known.result = self._result = replace(self._result, trials=trials, ranking=ranking, checked=checked)
        # Another thread may have turned the sanitizer on meanwhile, which spoils the times.
        self._known.is_stored = not sanitizing.is_on() and self._slot.save(self._result)

    def _tune(self) -> int:
        _log.info("tuning %s on %s for %s", self._name, self._key.device, self._key.arguments)
        tournament = Tournament(self._trials, self._result)
        entries = tournament.run()
        if not entries or entries[0].status != "ok":
            earlier = {
                index: self.verdicts.get(index) or replace(entry, status="skipped", reason="it is not valid")
                if entry.status == "ok"
                else entry
                for index, entry in self._result.trials.items()
            }
            listed = earlier | {entry.index: entry for entry in entries}
            raise nothing_right([listed[index] for index in sorted(listed)], self._trials.settings.space.size)
        winner = entries[0].index
        if not self._result.ranking:
            self._result = replace(self._result, exact=self._key.exact, **tournament.limits_reached)
        self._keep(entries, [self._proof(self._trials.candidate(winner))])
        self.verdicts.update({entry.index: None for entry in entries if entry.status == "ok"})
        self.has_tuned = True
        return winner

    def _store_fault(self, candidate: Candidate) -> None:
        self._keep(
            [replace(entry_for(candidate, "skipped", "it faulted the GPU in an earlier process"), faulted=True)], []
        )
