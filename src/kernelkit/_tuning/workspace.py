"""The one set of copies on which all trials of a call run, and images of its contents."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

import kernelkit as kk
from kernelkit import _native
from kernelkit._comparison.copies import Placement, Snapshot, aligned_copy, locate
from kernelkit._comparison.formats import Values
from kernelkit._comparison.results import view_of
from kernelkit._runtime import devices, dtypes, interop, scope, transfers
from kernelkit._runtime.interop.dlpack_arrays import ImmutableAdapter
from kernelkit._runtime.stream import Stream
from kernelkit._runtime.view import View
from kernelkit._runtime.wrappers import Constant
from kernelkit._tuning.calls import Arguments, Call


def _margin_for(size: int) -> int:
    """An overrun into it does no harm, and is seen. A tile that does not divide a matrix overruns by many rows."""
    return min((64 << 10) + size // 8, 4 << 20)


def same_bytes(first: Values, second: Values) -> bool:
    """Of two blocks."""
    return bool(np.array_equal(first.view(np.uint64), second.view(np.uint64)))


class Block:
    """Bytes that never change."""

    def __init__(self, host: Values, device: devices.Device) -> None:
        self.host, self.device = host, device

    @cached_property
    def resident(self) -> kk.Array:
        with scope.outside(streams_too=True):
            return kk.asarray(self.host, self.device)

    def or_like(self, host: Values) -> Block:
        """Itself if these are its bytes, so that images share what they have in common."""
        return self if same_bytes(self.host, host) else Block(host, self.device)


Image = Sequence[Block]


def _bare(leaf: Any) -> Any:
    return leaf.array if isinstance(leaf, _native.Strided) else leaf


def _is_immutable(array: object) -> bool:
    return isinstance(interop.adapter_for(type(array)), ImmutableAdapter)


def _twin(array: Any, view: View, placement: Placement, block: kk.Array) -> Any:
    """An array of the same library as `array`, inside the block."""
    if isinstance(array, np.ndarray):
        twin = placement.within(block.numpy())
        twin.flags.writeable = array.flags.writeable
        return twin
    if _is_immutable(array) or not placement.layout.nbytes:
        return array
    own = placement.on_device(block, view._flags)
    if isinstance(array, View):
        return own if isinstance(array, kk.Array) else View._of(own)
    for name, kind in ("torch", "Tensor"), ("cupy", "ndarray"):
        if (library := sys.modules.get(name)) and isinstance(array, getattr(library, kind)):
            return library.from_dlpack(own)
    return array.__array_namespace__().from_dlpack(own) if hasattr(array, "__array_namespace__") else own


class Workspace:
    """Arrays are numbered in the order of the arguments. One that is passed twice has one number."""

    def __init__(self, call: Call) -> None:
        self._call = call
        found: dict[int, tuple[str, Any]] = {}
        for path, leaf in call.leaves:
            if path in call.views:
                found.setdefault(id(_bare(leaf)), (path, _bare(leaf)))
        self._numbers = {identity: number for number, identity in enumerate(found)}
        self.paths = [path for path, _ in found.values()]
        self._originals = [array for _, array in found.values()]
        views = [interop.view_of(array) for array in self._originals]
        self.writable = [number for number, view in enumerate(views) if view._writable and view._layout.nbytes]
        for stream in (scope.innermost_stream(), *(leaf for _, leaf in call.leaves)):
            if isinstance(stream, Stream):
                stream._queue.synchronize()  # it may be writing arrays that do not know of it
        with scope.outside(streams_too=True):
            snapshot = Snapshot(self._originals, _margin_for)
            self.placements = snapshot.placements
            self.start: Image = list(map(Block, snapshot.blocks, snapshot.devices))
            self.blocks = [
                kk.Array._allocate(each.device, each.host.shape, dtypes.code_of("uint8"), 1) for each in self.start
            ]
            homes = [self.blocks[placement.block] for placement in self.placements]
            self._twins = list(map(_twin, self._originals, views, self.placements, homes))
        # JAX and MLX cannot write our memory, so these live in their library, and are copied there and back.
        self._guests = [number for number in self.writable if _is_immutable(self._originals[number])]

    def _arguments(self, arrays: Sequence[Any], for_numpy: bool) -> Arguments:
        def replace(leaf: Any, path: str) -> Any:
            if path in self._call.views:
                array = arrays[self._numbers[id(_bare(leaf))]]
                return _native.Strided(array) if isinstance(leaf, _native.Strided) and not for_numpy else array
            return kk.asarray(leaf._host).numpy().copy() if for_numpy and isinstance(leaf, Constant) else leaf

        return self._call.with_leaves(replace)

    def _home(self, number: int) -> kk.Array:
        return self.placements[number].on_device(self.blocks[self.placements[number].block])

    def fill(self, image: Image) -> Arguments:
        """Arguments for a trial, with the image's contents. Nothing may be using the last ones."""
        with scope.outside(streams_too=True):
            for block, content in zip(self.blocks, image, strict=True):
                transfers.copy(block, content.resident)
            for number in self._guests:
                home = self._home(number)
                self._twins[number] = kk.empty(home.shape, home.dtype, like=self._originals[number])
                transfers.copy(interop.view_of(self._twins[number]), home)
        for device in {block.device for block in self.blocks}:
            device._backend.default_queue.synchronize()
        return self._arguments(self._twins, for_numpy=False)

    def gather(self) -> None:
        """Brings all that a trial has written into the blocks."""
        with scope.outside(streams_too=True):
            for number in self._guests:
                transfers.copy(self._home(number), interop.view_of(self._twins[number]))

    def read(self, before: Image) -> Image:
        """The blocks as they are now."""
        return [old.or_like(aligned_copy(block.numpy())) for old, block in zip(before, self.blocks, strict=True)]

    def on_host(self, image: Image, read_only: Collection[int] = ()) -> tuple[Arguments, list[Values]]:
        """Arguments with NumPy copies of an image, and the blocks that those are in."""
        blocks = [aligned_copy(block.host) for block in image]
        arrays = [placement.within(blocks[placement.block]) for placement in self.placements]
        for number in read_only:
            arrays[number].flags.writeable = False
        return self._arguments(arrays, for_numpy=True), blocks

    def values(self, number: int, image: Image) -> Values:
        return self.placements[number].within(image[self.placements[number].block].host)

    def changed(self, before: Image, after: Image) -> set[int]:
        return {
            number
            for number, each in enumerate(self.placements)
            if before[each.block] is not after[each.block]
            and each.bits_within(before[each.block].host).tobytes()
            != each.bits_within(after[each.block].host).tobytes()
        }

    def arrays_at(self, space: object, address: int) -> set[int] | None:
        """The arrays whose spans hold an address. None if it is not the workspace's at all."""

        def holds(view: View) -> bool:
            its_space, start = locate(view)
            return its_space == space and address - start in view._layout.span

        arrays = {number for number in range(len(self.paths)) if holds(self._home(number))}
        arrays |= {number for number in self._guests if holds(interop.view_of(self._twins[number]))}
        return arrays if arrays or any(map(holds, self.blocks)) else None

    def is_foreign(self, array: Any) -> bool:
        """Whether an array has elements that are no argument's."""
        view = interop.view_of(array if isinstance(array, np.ndarray) else view_of(array))
        is_argument = any(array is twin for twin in self._twins)
        return bool(view._layout.nbytes) and not is_argument and self.arrays_at(*locate(view)) is None
