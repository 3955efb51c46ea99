"""Plans the walk of strided.h over two arrays of one shape."""

from __future__ import annotations

import math
from typing import NamedTuple

from kernelkit.ops._calls import Operand

PACK_BYTES = 16
WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_MOST_THREADS = 1 << 30  # a thread's position has 32 bits; past this, each takes several packs

Axis = tuple[int, int, int]  # its extent, and the strides of the two arrays


class Walk(NamedTuple):
    word: int  # the bytes of what the kernel takes for an element; a complex number is two
    axes: tuple[Axis, ...]

    @property
    def packs(self) -> int:
        *outer, last = (extent for extent, _, _ in self.axes)
        return math.prod(outer) * -(-last * self.word // PACK_BYTES)

    @property
    def threads(self) -> int:
        return min(self.packs, _MOST_THREADS)


def walk(first: Operand, second: Operand) -> Walk:
    """Follows the second array's order in memory, on as few axes as possible: each further one costs a division."""
    word = min(first.dtype.alignment, max(WORDS))
    if 0 in first.shape:
        return Walk(word, ((0, 1, 1),))
    words = first.dtype.itemsize // word
    axes = [(n, a * words, b * words) for n, a, b in zip(first.shape, first.strides, second.strides, strict=True)]
    axes.sort(key=lambda axis: -abs(axis[2] or axis[1]))
    merged: list[Axis] = []
    for extent, a, b in [*axes, (words, 1, 1)]:
        if merged and merged[-1][1:] == (a * extent, b * extent):
            merged[-1] = (merged[-1][0] * extent, a, b)
        elif extent > 1:
            merged.append((extent, a, b))
    return Walk(word, tuple(merged) or ((1, 1, 1),))
