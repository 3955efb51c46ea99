"""Plans the launch of elementwise.h."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import kernelkit as kk
from kernelkit.ops import _results, _sources
from kernelkit.ops._calls import Arguments, Operand, dtype_named
from kernelkit.ops._numbers import LARGEST_FOR_FLOAT32, is_finite
from kernelkit.ops._results import REALS
from kernelkit.ops._strided import (
    axes_of,
    broadcast_strides,
    count_packs,
    lanes_for,
    merged,
    moves_in_packs,
    threads_for,
)

_CPU_LANES, _CPU_BLOCK = 1024, 16


class _Tiling(NamedTuple):
    pack_bytes: int  # of the widest array
    block: int


_ON_A_GPU = _Tiling(pack_bytes=16, block=256)


class Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    kernel: Any
    layout: tuple[Any, ...]
    threads: int
    block: int
    number: Callable[[Any], Any]  # checks one, for the type that the kernel computes in


def _number_for(op: str, dtype: str) -> Callable[[Any], Any]:
    kind = float if dtype in REALS else int
    largest = LARGEST_FOR_FLOAT32 if dtype == "float32" else sys.float_info.max
    lowest, highest = (-largest, largest) if dtype in REALS else _results.range_of(dtype)

    def checked(number: Any) -> Any:
        try:
            if lowest <= (value := kind(number)) <= highest or not is_finite(number):
                return value
        except OverflowError:  # too large for any float
            pass
        is_long = isinstance(number, int) and number.bit_length() > 256  # Python refuses to print the longest
        shown = f"of {number.bit_length()} bits" if is_long else str(number)
        raise kk.ArgumentError(f"{op}: the number {shown} is beyond the range of {dtype}")

    return checked


def planned(arguments: Arguments, inputs: list[Operand | None], result: Operand, wide: str) -> Plan:
    """Of the two `inputs`, a number is None."""
    rank, absent = len(result.shape), Operand((), (), next(each for each in inputs if each).dtype)
    operands = [*(each or absent for each in inputs), result]
    axes = merged(axes_of(result.shape, *(broadcast_strides(each, rank) for each in operands)), arrays=3, leader=2)
    sizes = [each.dtype.itemsize for each in operands]
    on_cpu = _sources.takes_cpu_forms(arguments.device)
    steps = [step if step == 0 or (on_cpu and step == 1) else 2 for step in axes[-1][1]]
    steps[:2] = (step if each else 0 for step, each in zip(steps, inputs, strict=False))
    macros = dict(zip(("A_STEP", "B_STEP", "OUT_STEP"), steps, strict=True), ON_CPU=int(on_cpu))
    if on_cpu:
        lanes, block, spread = _CPU_LANES, _CPU_BLOCK, False
    else:
        macros["NARROW"] = int(sizes[2] == 2)
        lanes, block = _ON_A_GPU.pack_bytes // max(sizes), _ON_A_GPU.block
        if len(axes) > 1:
            lanes = lanes_for(axes[-1][0], [lanes])
        spread = not all(
            moves_in_packs(axes[-1], axes[:-1], at, sizes[at], operands[at].alignment, lanes) for at in range(3)
        )
    file = _sources.file_for("elementwise", (each.dtype.name for each in operands), arguments)
    kernel = _sources.kernel_in(file, **macros).specialize(
        Op=arguments.op.title().replace("_", ""),
        **dict(zip(("A", "B", "Out"), (each.dtype for each in operands), strict=True)),
        Wide=dtype_named(wide),
        RANK=len(axes),
        LANES=lanes,
        SPREAD=spread,
    )
    packs = count_packs(axes, lanes)
    layout = (axes,), packs, inputs.index(None) if None in inputs else -1
    number = _number_for(arguments.op, wide)
    return Plan(result.shape, result.dtype, kernel, layout, threads_for(packs), block, number)
