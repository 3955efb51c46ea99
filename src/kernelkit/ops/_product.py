"""What the planners of the tiled matmuls know of a product."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kernelkit.ops._strided import Axis, count_packs

Run = Callable[[Any, Any, Any], None]

SLAB, SLAB_BYTES = 64, 8192


class Lines(NamedTuple):
    """The rows of a, or the columns of b."""

    count: int  # type: ignore[assignment]
    stride: int
    inner_stride: int

    @property
    def along_inner(self) -> bool:
        return self.stride != 1 and (self.inner_stride == 1 or abs(self.inner_stride) < abs(self.stride))

    @property
    def step_and_pitch(self) -> tuple[int, int]:
        """Along the axis that is closer in memory, and along the other."""
        return (self.inner_stride, self.stride) if self.along_inner else (self.stride, self.inner_stride)


class Factor(NamedTuple):
    dtype: Any
    alignment: int
    lines: Lines


class Product(NamedTuple):
    batch: Sequence[Axis]
    a: Factor
    b: Factor
    inner: int
    row_stride: int
    column_stride: int
    dtype: Any

    def tiles(self, rows: int, columns: int, phases: int = 1) -> int:
        """The rows of a tile are `phases` apart."""
        sets, rest = divmod(self.a.lines.count, rows * phases)
        return count_packs(self.batch, 1) * (sets * phases + min(rest, phases)) * -(-self.b.lines.count // columns)

    def argument(self, tiles: int) -> tuple[Any, ...]:
        lines = tuple(self.a.lines), tuple(self.b.lines)
        return (tuple(self.batch),), *lines, self.inner, self.row_stride, self.column_stride, tiles

    def row_alignment(self, at: int) -> int:
        """In bytes, of the rows of operand 0 or 1. It is 1 unless they are contiguous."""
        dtype, alignment, lines = (self.a, self.b)[at]
        step, pitch = lines.step_and_pitch
        strides = [pitch, *(strides[at] for extent, strides in self.batch if extent > 1)]
        return math.gcd(alignment, *(stride * dtype.itemsize for stride in strides)) if step == 1 else 1

    def orders(self) -> dict[str, bool]:
        return {"A_ALONG_INNER": self.a.lines.along_inner, "B_ALONG_INNER": self.b.lines.along_inner}

    def cost(self, rows: int, columns: int, speed: float, at_once: int, phases: int = 1) -> float:
        """Tiles run in waves, and the last costs as much as a full one."""
        return -(-self.tiles(rows, columns, phases) // at_once) * at_once * rows * columns / speed

    def transposed(self) -> Product:
        """b.T @ a.T, which is stored transposed."""
        batch = [(extent, (in_b, in_a, in_out)) for extent, (in_a, in_b, in_out) in self.batch]
        return Product(batch, self.b, self.a, self.inner, self.column_stride, self.row_stride, self.dtype)
