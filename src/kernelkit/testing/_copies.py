"""Copies of a call's arrays that keep their strides, their alignment and their overlaps."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

import kernelkit as kk
from kernelkit.testing._dlpack import Window, locate
from kernelkit.testing._formats import Values
from kernelkit.testing._results import to_numpy, view_of

_ALIGNMENT = 64
_FILLER = 0xFF  # a NaN in the usual float types, so that a stray read shows


@dataclass
class _Original:
    values: Values
    strides: tuple[int, ...]  # in bytes
    space: Hashable
    address: int
    block: int = 0
    offset: int = 0

    def bounds(self) -> tuple[int, int]:
        if not self.values.size:
            return self.address, self.address
        reaches = [(extent - 1) * stride for extent, stride in zip(self.values.shape, self.strides, strict=True)]
        below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return self.address + below, self.address + above + self.values.itemsize

    def within(self, blocks: list[Values]) -> Values:
        if not self.values.size:
            return np.empty_like(self.values)
        return np.ndarray(self.values.shape, self.values.dtype, blocks[self.block], self.offset, self.strides)


def _read(array: Any) -> _Original:
    view, values = view_of(array), to_numpy(array)
    if view.device.kind == "cpu":
        return _Original(values, values.strides, "cpu", values.ctypes.data)
    strides = tuple(stride * values.itemsize for stride in view.strides)
    try:
        return _Original(values, strides, *locate(view))
    except BufferError:  # a structured dtype
        return _Original(values, strides, id(array), 0)


def _aligned_copy(block: Values) -> Values:
    memory = np.empty(block.size + _ALIGNMENT, np.uint8)
    copy = memory[-memory.ctypes.data % _ALIGNMENT :][: block.size]
    copy[:] = block
    return copy


class Snapshot:
    """The arrays as they are now, in blocks of bytes. Arrays whose spans overlap share a block."""

    def __init__(self, arrays: list[Any]) -> None:
        self._originals = [_read(array) for array in arrays]
        sizes: list[int] = []
        space, start, end = None, 0, 0
        for original in sorted(self._originals, key=lambda each: (str(each.space), each.bounds())):
            low, high = original.bounds()
            if original.space != space or low >= end:
                space, start, end = original.space, low - low % _ALIGNMENT, high
                sizes.append(0)
            end = max(end, high)
            sizes[-1] = end - start
            original.block, original.offset = len(sizes) - 1, original.address - start
        self._blocks = [np.full(size, _FILLER, np.uint8) for size in sizes]
        for original in self._originals:
            original.within(self._blocks)[...] = original.values

    def on_host(self) -> list[Values]:
        """Fresh NumPy copies."""
        blocks = [_aligned_copy(block) for block in self._blocks]
        return [original.within(blocks) for original in self._originals]

    def on_device(self, device: Any) -> list[kk.Array]:
        blocks = [_aligned_copy(block) for block in self._blocks]
        memories = [kk.asarray(block, device) for block in blocks]
        copies = []
        for original in self._originals:
            model = original.within(blocks)
            if device.kind == "cpu" or not model.size or model.dtype.names:  # DLPack has no structured types
                copies.append(kk.asarray(model, device))
            else:
                copies.append(kk.asarray(Window(memories[original.block], original.offset, model)))
        return copies
