"""Plans the launches of reduce.h, for the reductions and the thin matmuls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelkit import strided
from kernelkit.ops import _sources
from kernelkit.ops._calls import Arguments, packed_strides, scratch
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

_BLOCK, _IN_FLIGHT = 256, 4  # as in reduce.h
_LEAST_MEMBERS = 8  # along a row that keeps them all busy; enough for its edges
_LEAST_BUNDLED_ROWS, _LEAST_BUNDLED_ELEMENTS = 256, 1 << 16  # bundles always take a second launch
_SHORT_ROW = 15  # many of these go side by side, since finding a row costs more than reading it
_WAVES, _LEAST_STEPS_FOR_WAVES = 4, 256  # the steps of a part, which keep its totals small beside the input
_CPU_LANES = (64, 8)
_CPU_ROWS = 32  # that a prefetcher can follow at once
_CPU_ELEMENTS = 1 << 15  # that are worth a task of their own


class _Tiling(NamedTuple):
    blocks_along: int  # for each core, where packs lie along
    blocks_across: int
    least_steps: int  # of a thread, before a team grows or the axes are cut into more parts
    steps_across: int  # the same for a team, where packs lie across
    width: int  # the teams side by side, where packs lie across


_ON_A_GPU = _Tiling(blocks_along=32, blocks_across=3, least_steps=8, steps_across=64, width=16)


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
    blocks_along, blocks_across, least_steps, steps_across, width = _ON_A_GPU
    if spread:  # an access then moves one element for each team
        width, blocks_across = 8 * width, 2 * blocks_across
    blocks = blocks_along if along else blocks_across
    # Few results get larger teams, and then parts.
    wanted = min(cores * _BLOCK * 8 // max(results, 1), steps)
    if along:
        members = max(steps // (2 * least_steps) + 1, min(steps // _IN_FLIGHT, _LEAST_MEMBERS), wanted)
    else:
        members = min(max(steps // steps_across, wanted), _BLOCK // min(power_of_two(results), width if may_cut else 8))
    members = min(power_of_two(members), _BLOCK)
    teams = _BLOCK // members
    groups, resident = max(-(-results // teams), 1), cores * blocks
    parts = min(resident // groups, steps // (members * least_steps))
    if not (along or spread) and groups > resident:  # uncut, a few long blocks would run last and alone
        parts = min(_WAVES * resident // groups, steps // _LEAST_STEPS_FOR_WAVES)
    return _Division(teams, members, parts if may_cut and parts > 2 else 1)


def _on_the_cpu(cores: int, results: int, steps: int, lanes: int, along: bool, may_cut: bool) -> _Division:
    parts = min(-(-4 * cores // max(results, 1)), steps * lanes // _CPU_ELEMENTS)
    if not along and results * lanes >= 256 and steps >= 8 * _CPU_ROWS:
        parts = steps // _CPU_ROWS
    parts = max(parts, 1) if may_cut else 1
    return _Division(min(max(_CPU_ELEMENTS * parts // max(steps * lanes, 1), 1), _BLOCK, max(results, 1)), 1, parts)


def _most_lanes(job: Job) -> int:
    return min(PACK_BYTES // max(each.dtype.itemsize for each in job.inputs), 8)


def _rows_in_a_bundle(job: Job) -> int:
    """The fewest rows of a packed matrix that make whole packs, if its columns are reduced; else 1."""
    if len(job.inputs) > 1 or job.inputs[0].alignment < PACK_BYTES or len(job.kept) > 1 or len(job.reduced) > 1:
        return 1
    (width, (step, *_)), (height, (pitch, *_)), lanes = job.kept[0], job.reduced[0], _most_lanes(job)
    is_worth_it = height >= _LEAST_BUNDLED_ROWS and height * width >= _LEAST_BUNDLED_ELEMENTS
    return lanes // math.gcd(width, lanes) if is_worth_it and width > 1 and (step, pitch) == (1, width) else 1


class _Packs(NamedTuple):
    lanes: int
    along: bool
    spread: bool
    has_edges: bool


def _packs(job: Job, on_cpu: bool) -> _Packs:
    kept, reduced = job.kept, job.reduced
    is_short = reduced[-1][0] <= (_SHORT_ROW if not on_cpu and kept[-1][0] >= _BLOCK else 1)
    along = kept[-1][0] == 1 or (not is_short and pace(reduced[-1], 0) < pace(kept[-1], 0))
    packed, others = (reduced[-1], (*reduced[:-1], *kept)) if along else (kept[-1], (*kept[:-1], *reduced))
    lanes = lanes_for(packed[0], _CPU_LANES if on_cpu else (_most_lanes(job),))
    is_misaligned = not on_cpu and not all(
        moves_in_packs(packed, others, at, each.dtype.itemsize, each.alignment, lanes)
        for at, each in enumerate(job.inputs)
    )
    is_one_run = along and len(reduced) == len(job.inputs) == packed[1][0] == 1
    has_edges = is_misaligned and is_one_run and packed[0] >= _IN_FLIGHT * _LEAST_MEMBERS * lanes
    return _Packs(lanes, along, is_misaligned and not has_edges, has_edges)


def _among_totals(kept: Sequence[Axis]) -> list[tuple[int, tuple[int, ...], int]]:
    """Each axis, and then its stride among the totals of a part."""
    return [(*axis, stride) for axis, stride in zip(kept, packed_strides([each[0] for each in kept]), strict=True)]


class Reduction:
    """One launch, or two with the totals of the parts between them."""

    def __init__(self, arguments: Arguments, job: Job, may_cut: bool = True) -> None:
        on_cpu, cores = _sources.takes_cpu_forms(arguments.device), arguments.device.limits.multiprocessors
        whole = job = job._replace(kept=merged(job.kept, 3, leader=0), reduced=merged(job.reduced, 3, leader=0))
        bundle = _rows_in_a_bundle(job) if may_cut and not on_cpu else 1
        if bundle > 1:
            width, height = bundle * job.kept[0][0], -(-job.reduced[0][0] // bundle)
            job = job._replace(kept=[(width, (1, 0, 1))], reduced=[(height, (width, 0, 0))])

        lanes, along, spread, has_edges = _packs(job, on_cpu)
        results, steps = count_packs(job.kept, 1 if along else lanes), count_packs(job.reduced, lanes if along else 1)
        teams, members, parts = (
            _on_the_cpu(cores, results, steps, lanes, along, may_cut)
            if on_cpu
            else _on_a_gpu(cores, results, steps, along, spread, may_cut)
        )
        share = -(-steps // (parts * members * _IN_FLIGHT)) * members * _IN_FLIGHT  # whole rounds
        parts = -(-steps // share) if parts > 1 else 1

        self._joining: Reduction | None = None
        count, self._wide = count_packs(whole.kept, 1), job.wide
        if parts * bundle > 1:
            rest = [(extent, (between, 0, strides[2])) for extent, strides, between in _among_totals(whole.kept)]
            totals = [Input(job.wide, PACK_BYTES)]
            last = job._replace(inputs=totals, kept=rest, reduced=[(parts * bundle, (count, 0, 0))])
            self._joining, self._totals = Reduction(arguments, last, may_cut=False), (parts * bundle * count,)
            kept = [(extent, (*strides[:2], between)) for extent, strides, between in _among_totals(job.kept)]
            job = job._replace(kept=kept, dtype=job.wide, divisor=1)

        file = _sources.file_for("reduce", [job.wide.name], arguments)
        macros = {"ON_CPU": on_cpu, "TEAMS": not on_cpu, "EDGES": has_edges, "BUNDLED": bundle > 1}
        kernel = _sources.kernel_in(file, **{name: int(each) for name, each in macros.items()}).specialize(
            Join=job.join, T=job.inputs[0].dtype, Factor=job.inputs[-1].dtype, Wide=job.wide, Out=job.dtype,
            KEPT=len(job.kept), REDUCED=len(job.reduced), LANES=lanes, ALONG=along, SPREAD=spread,
            FACTORS=len(job.inputs) > 1,
        )  # fmt: skip
        tasks, block = -(-results // teams) * parts, teams * members
        axes, elements = ((tuple(job.kept),), (tuple(job.reduced),)), count * count_packs(whole.reduced, 1)
        layout = *axes, results, steps, parts, share, bundle * count, tasks, elements, teams, members
        self._launch = _Launch(kernel, (layout, job.identity, job.divisor), groups_for(tasks, block), block)

    def run(self, x: Any, factors: Any, out: Any) -> None:
        kernel, scalars, grid, block = self._launch
        target = scratch(self._totals, self._wide, out) if self._joining else out
        kernel(
            strided(x), None if factors is None else strided(factors), strided(target), *scalars, grid=grid, block=block
        )
        if self._joining:
            self._joining.run(target, None, out)
