"""ops.equal."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import kernelkit as kk
from kernelkit._tracing.traceable import needs_values
from kernelkit.ops._calls import Arguments, memoised
from kernelkit.ops._findings import search
from kernelkit.ops._gradients import detached
from kernelkit.ops._results import INTEGERS
from kernelkit.ops._strided import WORDS, walk

_EQUAL = kk.kernel(Path(__file__).with_name("equal.metal"))

_INFINITY_BITS = {
    "float16": 0x7C00,
    "bfloat16": 0x7F80,
    "float32": 0x7F80 << 16,
    "float64": 0x7FF0 << 48,
    "complex64": 0x7F80 << 16,
    "complex128": 0x7FF0 << 48,
}


class _Plan(NamedTuple):
    device: Any
    kernel: Any
    scalars: tuple[object, ...]
    threads: int


@memoised
def _plan(a: Any, b: Any) -> _Plan | bool:
    """The answer itself, where the shapes give it."""
    arguments = Arguments("equal")
    first = arguments.array("a", a, None, ("bool", *INTEGERS, *_INFINITY_BITS))
    second = arguments.array("b", b, None, (first.dtype.name,))
    if first.shape != second.shape or 0 in first.shape:
        return first.shape == second.shape
    path = walk(first, second)
    all_ones = (1 << 8 * path.word) - 1
    infinity = _INFINITY_BITS.get(first.dtype.name)
    masks = (all_ones, all_ones) if infinity is None else (all_ones >> 1, infinity)
    kernel = _EQUAL.specialize(Word=WORDS[path.word], RANK=len(path.axes))
    return _Plan(arguments.device, kernel, ((path.axes,), path.packs, *masks), path.threads)


@needs_values
def equal(a: Any, b: Any) -> bool:
    """Whether two arrays of one dtype have the same shape and values. A NaN equals nothing, and -0 equals 0."""
    a, b = detached(a), detached(b)
    plan = _plan(a, b)
    if isinstance(plan, bool):
        return plan
    return not search(plan.device, plan.kernel, kk.strided(a), kk.strided(b), *plan.scalars, threads=plan.threads)
