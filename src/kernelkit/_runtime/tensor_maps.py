"""kk.tensor_map. The rules are in native/tensor_map.cpp, and their words here."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from kernelkit import _native
from kernelkit._runtime import devices, dtypes, interop
from kernelkit.errors import ArgumentError, UnsupportedError

_PROBLEMS = {
    "dtype": "the dtype {dtype} is not one that the copy engine has; it takes integers, floats and bool",
    "rank": "the array has {value} axes, and a tensor map takes 1 to {limit}",
    "extent": "axis {axis} of the array has {value} elements, and a tensor map takes 1 to {limit}",
    "last stride": "the last axis must be contiguous, but its stride is {value} bytes for elements of {limit}",
    "stride range": "the stride of axis {axis} is {value} bytes; it must be from 0 to below 2**40",
    "stride": "the stride of axis {axis} is {value} bytes, which is no multiple of {limit}; pad the rows",
    "alignment": "the array is misaligned: it must be aligned to {limit} bytes, and is {value} past that",
    "ragged row": "the last axis of the array is {value} bytes, which is no multiple of {limit}, and a store would "
    "write past its end; pad it, or pass kk.readonly(x) if the kernel only loads",
    "bad axes": "shape and strides come together, as tuples of integers of one length, not {shape!r} and {strides!r}",
    "reach": "the shape {shape} with the strides {strides} reaches {value} bytes, past the {limit} of the array",
    "bad box": "box takes a tuple of integers, one for each axis of the array, not {box!r}",
    "box rank": "the box {box!r} has {value} axes, but the array of shape {shape} has {limit}",
    "box axis": "the box {box!r} has {value} elements along axis {axis}; each axis takes 1 to {limit}",
    "box row": "the last axis of the box {box!r} is {value} bytes of {dtype}, which is no multiple of {limit}",
    "box size": "the box {box!r} is {value} bytes of {dtype}, past the {limit} of shared memory that a block can have",
    "bad swizzle": "swizzle takes None, 32, 64 or 128 (bytes), not {swizzle!r}",
    "swizzle": "the last axis of the box {box!r} is {value} bytes of {dtype}, past the swizzle of {limit}",
    "driver": "the driver refuses the box {box!r} for {dtype} of shape {shape} and strides {strides}",
}


@cache
def _encoder_for(key: int) -> _native.TileEncoder:
    device = devices.device_with_key(key)
    if (encoder := device._backend.tile_encoder) is None:
        raise UnsupportedError(
            f"tensor_map: the array is on {device}, which has no tensor maps; they need an NVIDIA GPU of sm_90 or later"
        )
    return encoder


def tensor_map(
    x: Any,
    box: int | Sequence[int],
    *,
    swizzle: int | None = None,
    shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> object:
    """The argument for a `CUtensorMap` parameter: `x` in tiles of the shape `box`, which is in x's order of axes.

    `swizzle` is the span of the pattern in shared memory: 32, 64 or 128 bytes. `shape` and `strides`, in elements,
    describe x's memory in another way, as for its transpose.
    """
    try:
        made = _native.make_tensor_map(x, box, swizzle, shape, strides, _encoder_for)
        made = made or _native.make_tensor_map(interop.view_of(x), box, swizzle, shape, strides, _encoder_for)
    except ArgumentError as error:
        raise type(error)(f"tensor_map: {error}") from error.__cause__
    except _native.Refusal as refusal:
        reason, axis, value, limit = refusal.args
        view = interop.view_of(x)
        array: dict[str, object] = {"dtype": dtypes.name_of(view._code), "shape": shape, "strides": strides}
        if shape is None and strides is None:
            array |= {
                "shape": view._layout.shape,
                "strides": tuple(s // view._layout.itemsize for s in view._layout.strides),
            }
        problem = _PROBLEMS[reason].format(axis=axis, value=value, limit=limit, box=box, swizzle=swizzle, **array)
        raise ArgumentError(f"tensor_map: {problem}") from None
    if made is None:
        raise ArgumentError("tensor_map: expected an array, got a bare address")
    return made
