"""The shapes and dtypes of the dense ops' results. Dtypes go by name."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import kernelkit as kk
from kernelkit.ops._calls import FLOATS, dtype_named

INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
REALS = (*FLOATS, "float64")
NUMBERS = (*REALS, *INTEGERS)

Shape = tuple[int, ...]


def bits_of(dtype: str) -> int:
    return 8 if dtype == "bool" else int(dtype.rpartition("t")[2])


def range_of(dtype: str) -> tuple[int, int]:
    """The least and the greatest value of an integer type, or of bool."""
    lowest = -1 << bits_of(dtype) - 1 if dtype.startswith("int") else 0
    return lowest, 1 if dtype == "bool" else lowest + (1 << bits_of(dtype)) - 1


def name_of(op: str, dtype: Any) -> str:
    """Of any library's dtype."""
    try:
        return str(dtype_named(dtype))
    except kk.ArgumentError as error:
        raise kk.ArgumentError(f"{op}: {error}") from None


def promoted(op: str, first: str, second: str) -> str:
    """The smallest type that holds the values of both, except that a float takes in any integer."""
    reals = [each for each in (first, second) if each in REALS]
    if first == second or len(reals) == 1:
        return (reals or [first])[0]
    if reals:
        return "float64" if "float64" in reals else "float32"
    if first[0] == second[0]:
        return max(first, second, key=bits_of)
    signed, unsigned = sorted((first, second))
    if unsigned == "uint64":
        raise kk.ArgumentError(f"{op}: no integer type holds both {first} and {second}; cast one of them")
    return f"int{max(bits_of(signed), 2 * bits_of(unsigned))}"


def as_real(dtype: str) -> str:
    return dtype if dtype in REALS else "float32"


def computed_in(dtype: str) -> str:
    return "float32" if dtype in FLOATS else dtype


def broadcast(first: Sequence[int], second: Sequence[int]) -> Shape | None:
    rank = max(len(first), len(second))
    pairs = list(zip(*([1] * (rank - len(shape)) + list(shape) for shape in (first, second)), strict=True))
    return None if any(a != b and a != 1 and b != 1 for a, b in pairs) else tuple(b if a == 1 else a for a, b in pairs)


def reduced_axes(op: str, shape: Sequence[int], axis: Any) -> list[int]:
    rank = len(shape)
    if axis is None:
        return list(range(rank))
    given = axis if isinstance(axis, tuple | list) else [axis]
    if any(isinstance(each, bool) or not isinstance(each, numbers.Integral) for each in given):
        raise kk.ArgumentError(f"{op}: axis must be an integer, a tuple of them or None, not {axis!r}")
    if not all(-rank <= each < rank for each in given):
        raise kk.ArgumentError(f"{op}: axis {axis} is out of range for the shape {list(shape)}")
    axes = sorted({int(each) % rank for each in given})
    if len(axes) < len(given):
        raise kk.ArgumentError(f"{op}: axis {axis} names an axis of the shape {list(shape)} twice")
    return axes


def product_shape(a: Sequence[int], b: Sequence[int]) -> Shape:
    """A vector is a row on the left and a column on the right, and the result lacks that axis."""
    shapes = f"{list(a)} and {list(b)}"
    if not a or not b:
        raise kk.ArgumentError(f"matmul: both arrays need an axis, but their shapes are {shapes}")
    if a[-1] != b[-min(len(b), 2)]:
        raise kk.ArgumentError(f"matmul: the inner sizes of the shapes {shapes} differ")
    if (batch := broadcast(a[:-2], b[:-2])) is None:
        raise kk.ArgumentError(f"matmul: the leading axes of the shapes {shapes} do not broadcast")
    return (*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
