"""sum, mean, max and min."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from kernelkit import empty
from kernelkit._tracing.traceable import Function, traceable
from kernelkit.ops._calls import Arguments, dtype_named, forward_only
from kernelkit.ops._reducing import Input, Job, Reduction
from kernelkit.ops._results import NUMBERS, REALS, as_real, computed_in, range_of, reduced_axes


class _Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    reduction: Reduction


def _result_dtype(op: str, dtype: str) -> str:
    if op == "sum" and dtype not in REALS:
        return "uint64" if dtype.startswith("u") else "int64"
    return as_real(dtype) if op == "mean" else dtype


def _identity(op: str, dtype: str) -> float:
    if op in ("sum", "mean"):
        return 0
    if dtype in REALS:
        return -math.inf if op == "max" else math.inf
    return range_of(dtype)[op == "min"]


def _reduction(op: str, join: str) -> Callable[[Any, Any, Any], Any]:
    @forward_only(op)
    def plan_for(x: Any, out: Any, is_sequence: bool, *given: Any) -> _Plan:
        arguments = Arguments(op)
        source = arguments.array("x", x, None, (*NUMBERS, "bool"))
        axes = reduced_axes(op, source.shape, given if is_sequence else given[0])
        others = [axis for axis in range(len(source.shape)) if axis not in axes]
        count = math.prod(source.shape[axis] for axis in axes)
        if not count and join != "Sum":
            raise arguments.error(
                f"there is nothing to compare along the axes {axes} of the shape {list(source.shape)}"
            )
        dtype = _result_dtype(op, source.dtype.name)
        result = arguments.out(out, tuple(source.shape[axis] for axis in others), dtype)
        # Rounding each integer first would lose a mean that is small beside them.
        is_exact = op == "mean" and source.dtype.name not in REALS and count << 8 * source.dtype.itemsize <= 1 << 63
        job = Job(
            join,
            [Input(source.dtype, source.alignment)],
            kept=[
                (source.shape[axis], (source.strides[axis], 0, result.strides[at])) for at, axis in enumerate(others)
            ],
            reduced=[(source.shape[axis], (source.strides[axis], 0, 0)) for axis in axes],
            wide=dtype_named("int64" if is_exact else computed_in(dtype)),
            dtype=result.dtype,
            identity=_identity(op, dtype),
            divisor=count if op == "mean" else 1,
        )
        return _Plan(result.shape, result.dtype, Reduction(arguments, job))

    def call(x: Any, axis: Any, out: Any) -> Any:
        # Taken apart, because as a key (1.0,) equals (1,).
        is_sequence = isinstance(axis, tuple | list)
        shape, dtype, reduction = plan_for(x, out, True, *axis) if is_sequence else plan_for(x, out, False, axis)
        if out is None:
            out = empty(shape, dtype, like=x)
        reduction.run(x, None, out)
        return out

    return call


def _traceable(op: str) -> Callable[[Function], Function]:
    def declared(x: Any, axis: Any) -> tuple[Any, str]:
        axes = reduced_axes(op, x.shape, axis)
        return [extent for at, extent in enumerate(x.shape) if at not in axes], _result_dtype(op, x.dtype.name)

    return traceable(declared)


_sum, _mean, _max, _min = map(_reduction, ("sum", "mean", "max", "min"), ("Sum", "Sum", "Max", "Min"))


@_traceable("sum")
def sum(x: Any, axis: Any = None, *, out: Any = None) -> Any:
    """The sum over an axis, a tuple of them or all, at least as exact as a pairwise one. Integers give 64 bits."""
    return _sum(x, axis, out)


@_traceable("mean")
def mean(x: Any, axis: Any = None, *, out: Any = None) -> Any:
    """The mean over an axis, a tuple of them or all. Integers give float32, and no elements NaN."""
    return _mean(x, axis, out)


@_traceable("max")
def max(x: Any, axis: Any = None, *, out: Any = None) -> Any:
    """The greatest element over an axis, a tuple of them or all, or NaN if there is one."""
    return _max(x, axis, out)


@_traceable("min")
def min(x: Any, axis: Any = None, *, out: Any = None) -> Any:
    """The least element over an axis, a tuple of them or all, or NaN if there is one."""
    return _min(x, axis, out)
