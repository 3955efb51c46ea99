"""check_atomic_types."""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import Any

import kernelkit as kk
from kernelkit.atomistic._errors import ValidationError
from kernelkit.atomistic._rows import CheckArguments, fetch_row, lowest_bad_row
from kernelkit.atomistic._sources import kernel_in
from kernelkit.ops._calls import memoised


@memoised
def _plan(types: Any) -> tuple[Any, int, int]:
    arguments = CheckArguments("check_atomic_types")
    operand = arguments.array("types", types, "atoms", ("int32",))
    return arguments.device, operand.shape[0], operand.strides[0]


def _as_set(allowed: Any) -> frozenset[int]:
    try:
        values = kk.asarray(allowed).numpy().tolist() if hasattr(allowed, "__dlpack__") else allowed
        return frozenset(map(operator.index, values))
    except TypeError as error:
        raise kk.ArgumentError(f"check_atomic_types: allowed must be a collection of integers: {error}") from None


@lru_cache(maxsize=64)
def _table(allowed: frozenset[int]) -> object:
    """Sorted, and uploaded once to each device."""
    import numpy

    if outside := [number for number in allowed if not -(1 << 31) <= number < 1 << 31]:
        raise kk.ArgumentError(f"check_atomic_types: allowed must fit int32, and {min(outside)} does not")
    return kk.constant(numpy.array(sorted(allowed), numpy.int32))


def check_atomic_types(types: Any, allowed: Any) -> None:
    """Checks that each atom's type is among `allowed`, a collection or an array of integers."""
    device, atoms, stride = _plan(types)
    known = _as_set(allowed)
    row = lowest_bad_row(
        device, kernel_in("types.metal"), kk.strided(types), stride, _table(known), len(known), rows=atoms
    )
    if row is not None:
        raise ValidationError(
            f"check_atomic_types: row {row} of types is {fetch_row(types, row)[0]}, "
            f"which is not among the allowed types {sorted(known)}"
        )
