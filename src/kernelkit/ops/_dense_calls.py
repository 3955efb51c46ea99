"""What the dense ops check besides, and what their plans may know of an address."""

from __future__ import annotations

from typing import Any

import kernelkit as kk
from kernelkit.ops._calls import Arguments, Operand, packed_strides
from kernelkit.ops._strided import PACK_BYTES


def result_of(
    arguments: Arguments, out: Any, shape: tuple[int, ...], dtype: str, may_be: tuple[str, ...] = ()
) -> Operand:
    result = arguments.result_like("out", out, Operand(shape, packed_strides(shape), dtype_named(dtype)))
    arguments.check_written("out", result, may_be)
    return result


def dtype_named(name: str) -> Any:
    return kk.empty(0, name, device="cpu").dtype


def alignment_of(array: Any) -> int:
    """None stands for an array that is yet to be allocated, or for none."""
    return PACK_BYTES if array is None else kk.asarray(array).alignment
