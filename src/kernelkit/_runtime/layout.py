"""Shapes and strides."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelkit.errors import ArgumentError


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    itemsize: int

    @classmethod
    def packed(cls, shape: Sequence[int], itemsize: int) -> Layout:
        strides = [itemsize] * len(shape)
        for axis in reversed(range(1, len(shape))):
            strides[axis - 1] = strides[axis] * max(shape[axis], 1)
        return cls(tuple(shape), tuple(strides), itemsize)

    @classmethod
    def from_elements(cls, shape: Sequence[int], strides: Sequence[int] | None, itemsize: int) -> Layout:
        if strides is None:
            return cls.packed(shape, itemsize)
        return cls(tuple(shape), tuple(stride * itemsize for stride in strides), itemsize)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def contiguous(self) -> bool:
        expected = self.itemsize
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if extent != 1 and stride != expected:
                return 0 in self.shape
            expected *= extent
        return True

    @property
    def span(self) -> range:
        """The bytes that it reaches, counted from its first element."""
        if 0 in self.shape:
            return range(0)
        reach = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        return range(sum(min(step, 0) for step in reach), sum(max(step, 0) for step in reach) + self.itemsize)


def read_shape(shape: Any) -> tuple[int, ...]:
    try:
        extents = tuple(map(operator.index, shape)) if hasattr(shape, "__len__") else (operator.index(shape),)
    except TypeError:
        raise ArgumentError(f"a shape is an integer or a sequence of integers, not {shape!r}") from None
    if extents and min(extents) < 0:
        raise ArgumentError(f"the shape {extents} has a negative extent")
    return extents
