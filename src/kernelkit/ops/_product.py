"""What the planners of the tiled matmuls know of a product."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kernelkit.ops._calls import Operand
from kernelkit.ops._strided import Axis, axes_of, broadcast_strides, count_packs, merged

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


def product_of(a: Operand, b: Operand, result: Operand) -> Product:
    rank = max(len(a.shape), len(b.shape), 2) - 2
    has_rows, has_columns = len(a.shape) > 1, len(b.shape) > 1
    rows = Lines(a.shape[-2], *a.strides[-2:]) if has_rows else Lines(1, 0, a.strides[0])
    columns = Lines(b.shape[-1], *b.strides[:-3:-1]) if has_columns else Lines(1, 0, b.strides[0])
    row_stride, column_stride = result.strides[rank] if has_rows else 0, result.strides[-1] if has_columns else 0
    leading = (broadcast_strides(each, rank + 2)[:rank] for each in (a, b))
    batch = merged(axes_of(result.shape[:rank], *leading, result.strides[:rank]), arrays=3, leader=2)
    # Matrices that all meet one b, and follow each other as their rows do, are one taller matrix.
    count, (in_a, in_b, in_out) = batch[-1]
    if (
        count > 1
        and not in_b
        and (rows.count == 1 or (in_a, in_out) == (rows.count * rows.stride, rows.count * row_stride))
    ):
        if rows.count == 1:
            rows, row_stride = rows._replace(stride=in_a), in_out
        rows, batch = rows._replace(count=count * rows.count), merged(batch[:-1], arrays=3, leader=2)
    factors = Factor(a.dtype, a.alignment, rows), Factor(b.dtype, b.alignment, columns)
    return Product(batch, *factors, a.shape[-1], row_stride, column_stride, result.dtype)
