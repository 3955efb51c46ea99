"""Copies of a call's arrays that keep their strides, their alignment and their overlaps."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import kernelkit as kk
from kernelkit import _native
from kernelkit._backends import base
from kernelkit._comparison.formats import DType, Values
from kernelkit._comparison.results import to_numpy, view_of
from kernelkit._lang.sizes import align_up
from kernelkit._runtime import devices, dtypes
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View

ALIGNMENT = 256
_SIGNALLING_NANS = {"float16": 0x7D00, "bfloat16": 0x7FA0, "float32": 0x7FA0 << 16, "float64": 0x7FF4 << 48}


def locate(view: View) -> tuple[Hashable, int]:
    """An address space, and the first element's address in it. Each Metal buffer is a space of its own."""
    if view._place.allocation.address:
        return (str(view._device), 0), view._place.address
    buffer, offset = view._device._backend.export(view._place)
    return (str(view._device), buffer), offset


@dataclass(frozen=True)
class Placement:
    """Where an array is among the blocks."""

    block: int
    offset: int  # of its first element
    layout: Layout
    dtype: DType

    def within(self, block: Values, dtype: DType | None = None) -> Values:
        return np.ndarray(self.layout.shape, dtype or self.dtype, block, self.offset, self.layout.strides)

    def bits_within(self, block: Values) -> Values:
        """As opaque elements, which are copied and compared bit for bit."""
        return self.within(block, np.dtype(f"V{self.layout.itemsize}"))

    def on_device(self, block: kk.Array, flags: int = _native.WRITABLE) -> kk.Array:
        place = base.Place(block._place.allocation, block._place.offset + self.offset)
        code = dtypes.code_of_numpy(self.dtype)
        return kk.Array(block.device, place, code, self.layout, flags, usage=block._usage)


@dataclass
class _Original:
    values: Values
    layout: Layout
    device: devices.Device
    space: Hashable
    address: int

    def bounds(self) -> tuple[int, int]:
        return self.address + self.layout.span.start, self.address + self.layout.span.stop


def _read(array: Any) -> _Original:
    view = None if isinstance(array, np.ndarray) else view_of(array)
    values = to_numpy(array if view is None else view)
    if not values.size:
        device = devices.host() if view is None else view.device
        return _Original(values, Layout.packed(values.shape, values.itemsize), device, id(array), 0)
    if view is None or view._on_host:
        layout = Layout(values.shape, values.strides, values.itemsize)
        return _Original(values, layout, devices.host(), "cpu", values.ctypes.data)
    return _Original(values, view._layout, view.device, *locate(view))


def _aligned(size: int) -> Values:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]


def aligned_copy(block: Values) -> Values:
    copy = _aligned(block.size)
    copy[:] = block
    return copy


def _filled(size: int, dtype: DType, number: int) -> Values:
    """With NaN where there is one, so that a stray read shows.

    Arithmetic changes a signalling NaN, and blocks differ, so a stray write shows too, even of what was read nearby.
    """
    block = _aligned(size)
    if nan := _SIGNALLING_NANS.get(dtype.name):
        block.view(f"u{dtype.itemsize}")[:] = nan + number % 32
    elif dtype.kind in "iu":
        block.view(f"i{dtype.itemsize}")[:] = -1 - number % 32
    else:
        block[:] = 0xFF
    return block


class Snapshot:
    """The arrays as they are now, in blocks of bytes. Arrays whose spans overlap share a block.

    `margin_for(size)` gives the bytes to add at each end of a block.
    """

    def __init__(self, arrays: Sequence[Any], margin_for: Callable[[int], int] = lambda size: 0) -> None:
        originals = [_read(array) for array in arrays]
        placed: dict[int, Placement] = {}
        firsts: list[_Original] = []
        sizes: list[int] = []
        start = end = 0
        for index, each in sorted(enumerate(originals), key=lambda pair: (str(pair[1].space), pair[1].bounds())):
            low, high = each.bounds()
            if not firsts or each.space != firsts[-1].space or low >= end:
                start, end = low - low % ALIGNMENT, high
                firsts.append(each)
                sizes.append(0)
            end = max(end, high)
            sizes[-1] = align_up(end - start + 1, ALIGNMENT)
            placed[index] = Placement(len(sizes) - 1, each.address - start, each.layout, each.values.dtype)
        margins = [align_up(margin_for(size), ALIGNMENT) for size in sizes]
        sizes = [size + 2 * margin for size, margin in zip(sizes, margins, strict=True)]
        in_order = (placed[index] for index in range(len(originals)))
        self.placements = [replace(each, offset=each.offset + margins[each.block]) for each in in_order]
        self.devices = [first.device for first in firsts]
        self.blocks = [_filled(size, firsts[number].values.dtype, number) for number, size in enumerate(sizes)]
        for each, placement in zip(originals, self.placements, strict=True):
            opaque = placement.bits_within(self.blocks[placement.block])
            opaque[...] = each.values.view(opaque.dtype)

    def on_host(self) -> list[Values]:
        """Fresh NumPy copies."""
        blocks = [aligned_copy(block) for block in self.blocks]
        return [placement.within(blocks[placement.block]) for placement in self.placements]

    def on_device(self, device: devices.Device) -> list[kk.Array]:
        blocks = [kk.asarray(aligned_copy(block), device) for block in self.blocks]
        return [placement.on_device(blocks[placement.block]) for placement in self.placements]
