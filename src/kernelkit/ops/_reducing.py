"""Plans the launches of reduce.h, for the reductions and the thin matmuls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelkit import ArgumentError, asarray, empty, strided
from kernelkit.ops import _sources
from kernelkit.ops._calls import Arguments, packed_strides
from kernelkit.ops._strided import (
    PACK_BYTES,
    Axis,
    count_packs,
    groups_for,
    lanes_for,
    merged,
    moves_in_packs,
    pace,
    power_of_two,
)

_BLOCK = 256  # MOST_THREADS
_CPU_LANES = (64, 8)
_CPU_ROWS = 32  # that a prefetcher can follow at once
_CPU_ELEMENTS = 1 << 15  # that are worth a task of their own


class _Tiling(NamedTuple):
    blocks_along: int  # for each core, where packs lie along
    blocks_across: int
    least_steps: int  # of a thread, before a team grows or the axes are cut into more parts
    width: int  # the teams side by side, where packs lie across


_ON_A_GPU = _Tiling(blocks_along=32, blocks_across=3, least_steps=8, width=16)


class Input(NamedTuple):
    dtype: Any
    alignment: int


class Job(NamedTuple):
    join: str
    inputs: Sequence[Input]  # x, and any factors
    kept: Sequence[Axis]  # with the strides of x, the factors and out
    reduced: Sequence[Axis]
    wide: Any
    dtype: Any
    identity: float
    divisor: int = 1


class _Launch(NamedTuple):
    kernel: Any
    scalars: tuple[Any, ...]
    grid: int
    block: int


class _Division(NamedTuple):
    teams: int
    members: int
    parts: int


def _on_a_gpu(cores: int, results: int, steps: int, along: bool, spread: bool, may_cut: bool) -> _Division:
    blocks_along, blocks_across, least_steps, width = _ON_A_GPU
    if spread:  # an access then moves one element for each team
        width, blocks_across = 8 * width, 2 * blocks_across
    blocks = blocks_along if along else blocks_across
    # Few results get larger teams, and then parts.
    wanted = min(cores * _BLOCK * 8 // max(results, 1), steps)
    if along:
        members = max(steps // (2 * least_steps) + 1, min(steps, 8), wanted)
    else:
        members = min(max(steps // least_steps, wanted), _BLOCK // min(power_of_two(results), width if may_cut else 8))
    members = min(power_of_two(members), _BLOCK)
    teams = _BLOCK // members
    parts = min(cores * blocks // max(-(-results // teams), 1), steps // (members * least_steps))
    return _Division(teams, members, parts if may_cut and parts > 2 else 1)


def _on_the_cpu(cores: int, results: int, steps: int, lanes: int, along: bool, may_cut: bool) -> _Division:
    parts = min(-(-4 * cores // max(results, 1)), steps * lanes // _CPU_ELEMENTS)
    if not along and results * lanes >= 256 and steps >= 8 * _CPU_ROWS:
        parts = steps // _CPU_ROWS
    parts = max(parts, 1) if may_cut else 1
    return _Division(min(max(_CPU_ELEMENTS * parts // max(steps * lanes, 1), 1), _BLOCK, max(results, 1)), 1, parts)


class Reduction:
    """One launch, or two with the totals of the parts between them."""

    def __init__(self, arguments: Arguments, job: Job, may_cut: bool = True) -> None:
        kept, reduced = (merged(axes, arrays=3, leader=0) for axes in (job.kept, job.reduced))
        along = kept[-1][0] == 1 or (reduced[-1][0] > 1 and pace(reduced[-1], 0) < pace(kept[-1], 0))
        packed, others = (reduced[-1], (*reduced[:-1], *kept)) if along else (kept[-1], (*kept[:-1], *reduced))
        on_cpu, cores = _sources.takes_cpu_forms(arguments.device), arguments.device.limits.multiprocessors
        widest = max(each.dtype.itemsize for each in job.inputs)
        lanes = lanes_for(packed[0], _CPU_LANES if on_cpu else (min(PACK_BYTES // widest, 8),))
        spread = not on_cpu and not all(
            moves_in_packs(packed, others, at, each.dtype.itemsize, each.alignment, lanes)
            for at, each in enumerate(job.inputs)
        )
        results, steps = count_packs(kept, 1 if along else lanes), count_packs(reduced, lanes if along else 1)
        teams, members, parts = (
            _on_the_cpu(cores, results, steps, lanes, along, may_cut)
            if on_cpu
            else _on_a_gpu(cores, results, steps, along, spread, may_cut)
        )
        share = -(-steps // (parts * members * 4)) * members * 4  # whole rounds

        self._joining: Reduction | None = None
        extents = [extent for extent, _ in kept]
        count, self._wide = math.prod(extents), job.wide
        if parts > 1:
            parts = -(-steps // share)
            pairs = list(zip(kept, packed_strides(extents), strict=True))
            rest = [(extent, (between, 0, strides[2])) for (extent, strides), between in pairs]
            last = job._replace(inputs=[Input(job.wide, PACK_BYTES)], kept=rest, reduced=[(parts, (count, 0, 0))])
            self._joining, self._totals = Reduction(arguments, last, may_cut=False), (parts * count,)
            kept = tuple((extent, (*strides[:2], between)) for (extent, strides), between in pairs)
            job = job._replace(dtype=job.wide, divisor=1)

        file = _sources.file_for("reduce", [job.wide.name], arguments)
        kernel = _sources.kernel_in(file, ON_CPU=int(on_cpu), TEAMS=int(not on_cpu)).specialize(
            Join=job.join, T=job.inputs[0].dtype, Factor=job.inputs[-1].dtype, Wide=job.wide, Out=job.dtype,
            KEPT=len(kept), REDUCED=len(reduced), LANES=lanes, ALONG=along, SPREAD=spread, FACTORS=len(job.inputs) > 1,
        )  # fmt: skip
        tasks, block = -(-results // teams) * parts, teams * members
        layout = (kept,), (reduced,), results, steps, parts, share, count, tasks, teams, members
        self._launch = _Launch(kernel, (layout, job.identity, job.divisor), groups_for(tasks, block), block)

    def _scratch(self, out: Any) -> Any:
        """Of the caller's library if that can allocate, since its pool knows of its graphs."""
        try:
            return empty(self._totals, self._wide, like=out)
        except ArgumentError:
            return empty(self._totals, self._wide, like=asarray(out))

    def run(self, x: Any, factors: Any, out: Any) -> None:
        kernel, scalars, grid, block = self._launch
        target = self._scratch(out) if self._joining else out
        kernel(
            strided(x), None if factors is None else strided(factors), strided(target), *scalars, grid=grid, block=block
        )
        if self._joining:
            self._joining.run(target, None, out)
