"""Copies an operand of a tiled matmul to C order, if as it lies a far slower kernel would have to take it."""

from __future__ import annotations

import math
from typing import Any

from kernelkit.ops import _matmul_tiles
from kernelkit.ops._calls import Arguments, Operand, packed_strides, scratch
from kernelkit.ops._contiguous import contiguous
from kernelkit.ops._product import Run, product_of

_LEAST_TERMS = 1 << 30  # of all sums, to pay for one more launch
_LEAST_USES = 128  # of each element, to pay for moving it


def _is_worth_copying(operand: Operand, terms: int) -> bool:
    is_broadcast = any(extent > 1 and not stride for extent, stride in zip(operand.shape, operand.strides, strict=True))
    pays = terms >= max(_LEAST_TERMS, _LEAST_USES * math.prod(operand.shape))
    return pays and not is_broadcast and not operand.in_c_order()


def _packed(operand: Operand) -> Operand:
    return Operand(operand.shape, packed_strides(operand.shape), operand.dtype)


def _after_copies(run: Run, copies: list[Operand | None]) -> Run:
    def copy_and_run(a: Any, b: Any, out: Any) -> None:
        a, b = (
            array if copy is None else contiguous(array, out=scratch(copy.shape, copy.dtype, out))
            for array, copy in zip((a, b), copies, strict=True)
        )
        run(a, b, out)

    return copy_and_run


def planned(arguments: Arguments, a: Operand, b: Operand, result: Operand) -> Run:
    product, terms = product_of(a, b, result), math.prod(result.shape) * a.shape[-1]
    if _matmul_tiles.is_held_back(arguments.device, product):
        new_a, new_b = (_packed(each) if _is_worth_copying(each, terms) else None for each in (a, b))
        for copies in [new_a, None], [None, new_b], [new_a, new_b]:
            copied = product_of(copies[0] or a, copies[1] or b, result)
            if not _matmul_tiles.is_held_back(arguments.device, copied):
                return _after_copies(_matmul_tiles.planned(arguments, copied), copies)
    return _matmul_tiles.planned(arguments, product)
