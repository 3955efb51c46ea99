"""Plans the walks of strided.h."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kernelkit.ops._calls import Operand

PACK_BYTES = 16
WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_MOST_THREADS = 1 << 30  # a thread's position has 32 bits; past this, each takes several packs

Axis = tuple[int, tuple[int, ...]]  # its extent, and the stride of each array


def axes_of(shape: Sequence[int], *strides: Sequence[int]) -> list[Axis]:
    return list(zip(shape, zip(*strides, strict=True), strict=True))


def pace(axis: Axis, leader: int) -> int:
    """How far the leading array moves along an axis, or where it stays in place, another."""
    return abs(axis[1][leader] or next(filter(None, axis[1]), 0))


def merged(axes: Iterable[Axis], arrays: int, leader: int) -> tuple[Axis, ...]:
    """Follows one array's order in memory, on as few axes as possible: each further one costs a division."""
    result: list[Axis] = []
    for extent, strides in sorted(axes, key=lambda axis: -pace(axis, leader)):
        if not extent:
            return ((0, (1,) * arrays),)
        if result and result[-1][1] == tuple(stride * extent for stride in strides):
            result[-1] = (result[-1][0] * extent, strides)
        elif extent > 1:
            result.append((extent, strides))
    return tuple(result) or ((1, (1,) * arrays),)


def count_packs(axes: Sequence[Axis], lanes: int) -> int:
    return math.prod(extent for extent, _ in axes[:-1]) * -(-axes[-1][0] // lanes)


def threads_for(packs: int) -> int:
    return min(packs, _MOST_THREADS)


def groups_for(tasks: int, block: int) -> int:
    return min(tasks, max(_MOST_THREADS // block, 1))


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def lanes_for(extent: int, choices: Sequence[int]) -> int:
    """The first that leaves at most a quarter of the lanes idle. Each choice is one more kernel to compile."""
    return next((lanes for lanes in choices if 4 * extent >= 3 * (extent + -extent % lanes)), 1)


def moves_in_packs(packed: Axis, others: Iterable[Axis], array: int, itemsize: int, alignment: int, lanes: int) -> bool:
    """Whether one access moves each whole pack of an array. If it is broadcast along the pack, that will do too."""
    size = min(lanes * itemsize, PACK_BYTES)
    starts = math.gcd(alignment, *(strides[array] * itemsize for extent, strides in others if extent > 1))
    return packed[1][array] == 0 or (packed[1][array] == 1 and starts % size == 0)


def broadcast_strides(operand: Operand, rank: int) -> tuple[int, ...]:
    return (0,) * (rank - len(operand.strides)) + operand.strides


class Walk(NamedTuple):
    """Over the bits of two arrays, whatever their dtype."""

    word: int  # the bytes of what the kernel takes for an element; a complex number is two
    axes: tuple[Axis, ...]

    @property
    def packs(self) -> int:
        return count_packs(self.axes, PACK_BYTES // self.word)

    @property
    def threads(self) -> int:
        return threads_for(self.packs)


def walk(first: Operand, second: Operand) -> Walk:
    word = min(first.dtype.alignment, max(WORDS))
    words = first.dtype.itemsize // word
    strides = ([stride * words for stride in each.strides] for each in (first, second))
    return Walk(word, merged([*axes_of(first.shape, *strides), (words, (1, 1))], arrays=2, leader=1))
