"""Decides whether a candidate is right.

The caller's data is the test, but it can hide two faults. An output that already holds the answer hides a candidate
that writes nothing, and one full of zeros hides a candidate that adds where it should assign. Such outputs are also
tried with other contents.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kernelkit._comparison.copies import aligned_copy
from kernelkit._comparison.formats import Values
from kernelkit._comparison.results import Mismatch, to_numpy
from kernelkit._tuning.candidate import Abandoned, Candidate, Failed, reason_for
from kernelkit._tuning.outcome import Outcome, arrays_in, host_copy, kind_or_none, require_match
from kernelkit._tuning.settings import Settings
from kernelkit._tuning.workspace import Block, Image, Workspace

_FAR = 77


def _scramble(values: Values) -> None:
    kind = kind_or_none(values)
    with np.errstate(all="ignore"):
        if kind in ("real", "complex"):
            # Finite, since NaN is lost in a maximum and sticks in a product with zero.
            finite = np.where(np.isfinite(values), values, np.zeros_like(values))
            values[...] = np.where(finite.real > 0, -_FAR - finite, _FAR - finite)
        elif kind and (values == values.flat[0]).all():
            values[...] = values.flat[0] != 1
        elif kind:
            values[...] = np.roll(values, 1)  # they may be indices, which must stay in range


def _is_zero(values: Values) -> bool:
    return kind_or_none(values) is not None and not values.any()


def _several(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


class Judge:
    def __init__(self, workspace: Workspace, settings: Settings, first: Callable[[], Candidate]) -> None:
        """`first` gives the candidate that stands in where there is no reference."""
        self._workspace, self._reference, self._tolerance = workspace, settings.reference, settings.tolerance
        self._first = first
        self._expected: Outcome | None = None
        self._outcomes: list[Outcome] = []
        self._targets: list[int] = []  # where the function writes what the reference returns
        self._zeros: set[int] = set()  # the outputs that start so
        self._returns_arguments = False  # the reference does

    def _call_reference(self, start: Image, read_only: Collection[int] = ()) -> tuple[Any, list[Values]]:
        assert self._reference is not None
        (args, kwargs), blocks = self._workspace.on_host(start, read_only)
        try:
            return self._reference(*args, **kwargs), blocks
        except Exception as error:
            raise Abandoned(f"the reference raised {reason_for(error)}") from error

    def _by_candidate(self, candidate: Candidate, start: Image) -> Outcome:
        result = host_copy(candidate.run(start))
        end = self._workspace.read(start)
        # Only the elements count, so that a candidate which writes beside them disagrees even with itself.
        blocks = [old.host if old is new else aligned_copy(old.host) for old, new in zip(start, end, strict=True)]
        for number in (outputs := self._workspace.changed(start, end)):
            each = self._workspace.placements[number]
            each.bits_within(blocks[each.block])[...] = each.bits_within(end[each.block].host)
        return Outcome(start, list(map(Block.or_like, start, blocks)), outputs, result)

    def _expect(self, start: Image) -> Outcome:
        if self._reference is None:
            first = self._first()
            try:
                return self._by_candidate(first, start)
            except Failed as failure:
                problem = f"there is no reference, and the first configuration ({first}) cannot stand in: {failure}"
                raise Abandoned(problem) from failure.__cause__
        result, blocks = self._call_reference(start)
        arrays = [to_numpy(array) for array in arrays_in(result).values()]
        self._returns_arguments = any(np.may_share_memory(array, block) for array in arrays for block in blocks)
        end = list(map(Block.or_like, start, blocks))
        outcome = Outcome(start, end, self._workspace.changed(start, end), host_copy(result))
        return self._redirected(outcome) if self._targets else outcome

    def _redirected(self, outcome: Outcome) -> Outcome:
        """With what the reference has returned put where the function writes it."""
        blocks = [aligned_copy(block.host) for block in outcome.end]
        for number, result in zip(self._targets, map(np.asarray, _several(outcome.result)), strict=True):
            target = self._workspace.placements[number].within(blocks[self._workspace.placements[number].block])
            if result.shape != target.shape and not result.size == target.size == 1:
                path = self._workspace.paths[number]
                raise Abandoned(f"the reference returns the shape {result.shape}, but {path} has {target.shape}")
            if not np.can_cast(result.dtype, target.dtype, "same_kind") and kind_or_none(target) != "real":
                path = self._workspace.paths[number]
                raise Abandoned(f"the reference returns {result.dtype}, but {path} is {target.dtype}")
            target[...] = result
        return Outcome(outcome.start, list(map(Block.or_like, outcome.end, blocks)), self._targets, None)

    def prepare(self) -> Outcome:
        """Asks the reference about the caller's own data, once."""
        self._expected = self._expected or self._expect(self._workspace.start)
        return self._expected

    def _writes(self, number: int) -> bool:
        """Whether the reference assigns to an array, if only the values that it has."""
        try:
            self._call_reference(self._workspace.start, [number])
        except Abandoned as refusal:
            return "read-only" in str(refusal)
        return False

    def _settle(self, scout: Candidate) -> None:
        """Works out the outcomes, for which it has to see how a candidate delivers."""
        workspace, outcome = self._workspace, self.prepare()
        result = scout.run(workspace.start)
        changed = workspace.changed(workspace.start, workspace.read(workspace.start))
        if self._reference and outcome.result is not None:
            arrays = arrays_in(result).values()
            returns_what_it_writes = changed and arrays and not any(map(workspace.is_foreign, arrays))
            if not outcome.outputs and (result is None or returns_what_it_writes):
                outcome = self._find_targets(outcome, sorted(changed))
            elif result is None and self._returns_arguments:  # as NumPy's functions return their `out`
                outcome = Outcome(outcome.start, outcome.end, outcome.outputs, None)
        outputs = set(outcome.outputs)
        is_idle = not outputs and outcome.result is None
        if self._reference:
            outputs |= set(filter(self._writes, set(workspace.writable if is_idle else changed) - outputs))
        if is_idle and not outputs and not self._reference:
            outputs = set(self._first().guard.written)
        self._outcomes = [Outcome(outcome.start, outcome.end, outputs, outcome.result)]
        zeros = {number for number in outputs if _is_zero(workspace.values(number, workspace.start))}
        # Integer zeros may be counters or locks, and a kernel could wait for ever on other values.
        self._zeros = {n for n in zeros if kind_or_none(workspace.values(n, workspace.start)) in ("real", "complex")}
        if stale := {n for n in outputs - zeros if self._holds(n, workspace.values(n, outcome.end))}:
            self._outcomes += filter(None, [self._expect_if_possible(self._scrambled(stale))])

    def _find_targets(self, outcome: Outcome, changed: list[int]) -> Outcome:
        """For a reference that only returns: the arguments that a candidate changes, or that need no change."""
        targets, results = changed, _several(outcome.result)
        if not changed:
            holders = ([n for n in self._workspace.writable if self._holds(n, result)] for result in results)
            targets = list(dict.fromkeys(each[-1] for each in holders if each))
        if len(targets) != len(results):
            problem = f"it changes {len(changed)} of the arguments, but the reference returns {len(results)} instead"
            raise Mismatch("", problem)
        self._targets = targets
        return self._redirected(outcome)

    def _holds(self, number: int, answer: Any) -> bool:
        """Whether an argument does, before any trial."""
        with suppress(Mismatch):
            require_match(self._workspace.values(number, self._workspace.start), answer, "", self._tolerance)
            return True
        return False

    def _scrambled(self, numbers: Collection[int]) -> Image:
        image = list(self._workspace.start)
        for each in (self._workspace.placements[number] for number in numbers):
            image[each.block] = Block(aligned_copy(image[each.block].host), image[each.block].device)
            values = each.within(self._workspace.start[each.block].host).copy()
            _scramble(values)
            each.within(image[each.block].host)[...] = values
        return image

    def _like_the_first(self, outcome: Outcome) -> Outcome:
        first = self._outcomes[0]
        result = None if first.result is None else outcome.result
        return Outcome(outcome.start, outcome.end, {*outcome.outputs, *first.outputs}, result)

    def _expect_if_possible(self, start: Image) -> Outcome | None:
        """None if the reference refuses these contents, which the caller never asked it to take."""
        try:
            with np.errstate(all="ignore"):
                return self._like_the_first(self._expect(start))
        except Abandoned as error:
            if type(error) is not Abandoned:
                raise
            return None

    def _require(self, candidate: Candidate, outcome: Outcome) -> None:
        outcome.require(self._workspace, candidate.run(outcome.start), self._tolerance)

    def require_right(self, candidate: Candidate) -> None:
        """Raises a Mismatch or a Failed."""
        if not self._outcomes:
            self._settle(candidate)
        self._require(candidate, self._outcomes[0])
        for outcome in self._outcomes[1:]:
            try:
                self._require(candidate, outcome)
            except Mismatch as mismatch:
                raise Mismatch("", f"once the output does not hold the answer beforehand, {mismatch}") from None

    def _dissenters(self, candidates: Sequence[Candidate], outcome: Outcome) -> dict[int, str]:
        found = {}
        for candidate in candidates:
            try:
                self._require(candidate, outcome)
            except (Mismatch, Failed) as problem:
                found[candidate.index] = f"it is right only while the output starts as zeros; otherwise {problem}"
        return found

    def right_only_on_zeros(self, candidates: Sequence[Candidate]) -> dict[int, str]:
        """Those among right candidates that are wrong once outputs do not start as zeros, with the reasons.

        If all of them need zeros, then that is the function's contract with its callers.
        """
        if not self._zeros or len(candidates) < 2:
            return {}
        start = self._scrambled(self._zeros)
        with suppress(Failed):
            if not self._dissenters(candidates[1:], self._like_the_first(self._by_candidate(candidates[0], start))):
                return {}
        outcome = self._expect_if_possible(start)
        found = self._dissenters(candidates, outcome) if outcome else {}
        return found if len(found) < len(candidates) else {}
