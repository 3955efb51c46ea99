"""Runs a sanitized kernel's launch under the native checker."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from kernelkit import _native
from kernelkit._backends.cpu.lines import Line
from kernelkit._backends.inspection import Access, Code, Finding, Reach

if TYPE_CHECKING:
    from kernelkit._backends.cpu.module import CpuModule

_KINDS = {1: "read", 2: "write", 3: "atomic write", 4: "atomic read"}


class Found(Exception):
    """The checker has stopped the kernel."""


def _position(number: int, width: int, height: int) -> tuple[int, int, int]:
    return number % width, number // width % height, number // width // height


class CpuInspector:
    def __init__(
        self,
        function: _native.CpuFunction,
        locate: int,
        details: Mapping[str, Any],
        lines_at: Callable[[int], list[Line]],
    ) -> None:
        self._function, self._locate, self._details, self._lines_at = function, locate, details, lines_at
        self.shadow_bytes = self.replayed_blocks = 0
        self.could_rehearse = details["mode"] == "loop" and not details["has_fences"]
        self._rehearsal: tuple[int, ...] = ()

    def add_rehearsal(self, rehearsal: Code, unchecked: Code) -> None:
        (first, rehearsed), (second, plain) = self._kept_loaded = rehearsal, unchecked
        subscripts = rehearsed.details["subscripts"]
        if subscripts is not None and plain.details["mode"] == "loop":
            ours, theirs = cast("CpuModule", first).address, cast("CpuModule", second).address
            own = ours("__kk_prepare"), ours(rehearsed.symbol), ours("__kk_swap_tallies"), subscripts
            self._rehearsal = *own, theirs("__kk_prepare"), theirs(plain.symbol)

    def run(self, launch: Callable[[], None], reach: Reach) -> Finding | None:
        details = self._details
        located: Sequence[tuple[str, int, int | None]] = [
            (name and f"the shared variable {name}", size, None) for name, size in details["thread_locals"]
        ]
        inspection = _native.Inspection(
            [(each.address, *each.runs, each.is_writable, each.granule, each.is_variable) for each in reach.regions],
            [*located, *reach.dynamic_shared],
            self._locate,
            reach.parameter_bytes,
            details["has_fences"],
            reach.has_unknown_memory,
        )
        if self._rehearsal and not reach.has_unknown_memory:
            inspection.set_rehearsal(*self._rehearsal)
        _native.set_inspection(self._function, inspection)
        try:
            launch()
        except Found:
            return self._read(*inspection.finding())
        finally:
            _native.set_inspection(self._function, None)
            self.shadow_bytes, self.replayed_blocks = inspection.shadow_bytes, inspection.replayed_blocks
            del inspection  # or a fault's traceback would keep its memory
        return None

    def _read(self, problem: _native.Problem, mine: Any, other: Any, *figures: Any) -> Finding:
        address, size, name, begin, length, *extents = figures

        def access(block: int, rank: int, kind: int, pc: int) -> Access:
            lines = self._lines_at(pc - 1) if pc else []  # within the call of the hook
            return Access(_position(block, *extents[:2]), _position(rank, *extents[2:]), _KINDS.get(kind, ""), lines)

        array = range(begin, begin + length) if begin else None
        return Finding(problem.name, access(*mine), other and access(*other), address, size, name, array)
