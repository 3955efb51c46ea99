"""Checking an op's arguments, and doing so only once for calls that look alike.

An op has two halves. Its planner checks everything, works out strides and chooses a kernel; `@memoised` keeps the
result. The op itself then only allocates and launches.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import kernelkit as kk
from kernelkit.ops._gradients import is_mlx_array, refuse_traced_by_mlx
from kernelkit.ops._numbers import LARGEST_FOR_FLOAT32, is_finite, number_kind

FLOATS = ("float32", "float16", "bfloat16")
INDICES = ("int32", "int64")
BOOLEANS = ("bool",)

_PLANS_KEPT = 512
_LEAST_NORMAL_FLOAT32 = 2.0**-126

Plan = TypeVar("Plan")
_all_plans: list[dict[Hashable, Any]] = []


def forget_plans() -> None:
    """For tests and benchmarks that change how calls are planned."""
    for plans in _all_plans:
        plans.clear()


def memoised(planner: Callable[..., Plan], forward_only: str | None = None) -> Callable[..., Plan]:
    """Runs the planner once for each fingerprint of its arguments. A plan must hold none of the arrays."""
    plans: dict[Hashable, Plan] = {}
    plans_for_mlx: dict[Hashable, Plan] = {}  # apart, so that only such calls pay for their extra check
    fingerprint = kk.fingerprint
    _all_plans.extend((plans, plans_for_mlx))

    def plan_for(*values: Any) -> Plan:
        try:
            key = fingerprint(*values)
            plan = plans.get(key)
        except TypeError:  # the planner can say which argument is to blame
            return planner(*values)
        if plan is not None:
            return plan
        known = plans
        if forward_only and any(map(is_mlx_array, values)):
            refuse_traced_by_mlx(forward_only, values)
            known = plans_for_mlx
        if (plan := known.get(key)) is None:
            if len(known) >= _PLANS_KEPT:
                known.clear()  # one step, so threads need no lock
            plan = known[key] = planner(*values)
        return plan

    return plan_for


def forward_only(op: str) -> Callable[[Callable[..., Plan]], Callable[..., Plan]]:
    """`memoised`, for an op whose results should have a gradient, and do not."""
    return lambda planner: memoised(planner, op)


def packed_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides of an array in C order."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def scratch(shape: Sequence[int], dtype: Any, out: Any) -> Any:
    """A temporary of the caller's library if that can allocate, since its pool knows of its graphs."""
    try:
        return kk.empty(shape, dtype, like=out)
    except kk.ArgumentError:
        return kk.empty(shape, dtype, like=kk.asarray(out))


def with_any_strides(arrays: Sequence[Any]) -> list[Any]:
    """`kk.strided` of each, where None stays None."""
    return [None if each is None else kk.strided(each) for each in arrays]


class Operand(NamedTuple):
    """What a plan may know of an array. One that was left out is a float32 with strides of 0, and is not `given`."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements, and 0 along an axis of one element
    dtype: Any
    given: bool = True
    alignment: int = 16  # of its address, in bytes

    def in_c_order(self, first_axis: int = 0) -> bool:
        """Whether its axes from this one on are."""
        axes = list(zip(self.shape, self.strides, packed_strides(self.shape), strict=True))[first_axis:]
        return 0 in self.shape or all(extent == 1 or stride == packed for extent, stride, packed in axes)

    def may_overlap_itself(self) -> bool:
        """False if each axis steps over all the finer ones, as those of any slice or transposition do."""
        reach = 0
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride <= reach:
                return 0 not in self.shape
            reach += stride * (extent - 1)
        return False


class Arguments:
    """The arguments of one call. Every refusal names the op, the argument and what was expected.

    Axes are named, as in "B T H". The first array with an axis gives its extent, and later ones must agree. `sizes`
    holds the extents, and a planner may add those that it derives. A number stands for itself.
    """

    def __init__(self, op: str) -> None:
        self.op = op
        self.sizes: dict[str, int] = {}
        self._arrays: dict[str, kk.Array] = {}

    @property
    def device(self) -> Any:
        return next(iter(self._arrays.values())).device

    def error(self, message: str) -> kk.ArgumentError:
        return kk.ArgumentError(f"{self.op}: {message}")

    def shape(self, axes: str) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in axes.split())

    def array(self, name: str, value: Any, axes: str | None, dtypes: Sequence[str] | None = FLOATS) -> Operand:
        """Checks an array's dtype, device and shape. With `axes` or `dtypes` of None, any will do."""
        try:
            array = kk.asarray(value)
        except kk.ArgumentError as error:
            raise self.error(f"{name}: {str(error).removeprefix('asarray: ')}") from None
        # The name would hide a foreign byte order.
        if dtypes is not None and str(array.dtype) not in dtypes:
            raise self.error(f"{name} must be {_one_of(dtypes)}, not {array.dtype}")
        if self._arrays and array.device is not self.device:
            raise self.error(f"{name} must be on {self.device}, as {next(iter(self._arrays))} is, not {array.device}")
        if axes is not None:
            self._match(name, array.shape, axes.split())
        self._arrays[name] = array
        strides = (stride if extent > 1 else 0 for extent, stride in zip(array.shape, array.strides, strict=True))
        return Operand(array.shape, tuple(strides), array.dtype, alignment=array.alignment)

    def optional(self, name: str, value: Any, axes: str, dtypes: Sequence[str] = FLOATS) -> Operand:
        if value is not None:
            return self.array(name, value, axes, dtypes)
        nothing = (0,) * len(axes.split())
        return Operand(nothing, nothing, _numpy_dtype("float32"), given=False)

    def result(self, name: str, value: Any, axes: str, dtype: Any) -> Operand:
        """The caller's array for a result, or for None the one that the op will allocate."""
        dtype = _numpy_dtype(dtype)
        if value is None:
            return Operand(self.shape(axes), packed_strides(self.shape(axes)), dtype, given=False)
        return self.array(name, value, axes, (dtype.name,))

    def result_like(self, name: str, value: Any, model: Operand) -> Operand:
        """As `result`, with the shape and dtype of another array."""
        if value is None:
            return Operand(model.shape, packed_strides(model.shape), model.dtype, given=False)
        operand = self.array(name, value, None, None)
        if operand.dtype != model.dtype:
            raise self.error(f"{name} must be {model.dtype}, not {operand.dtype}")
        if operand.shape != model.shape:
            raise self.error(f"{name} must have the shape {list(model.shape)}, not {list(operand.shape)}")
        return operand

    def out(self, value: Any, shape: tuple[int, ...], dtype: str, may_be: Sequence[str] = ()) -> Operand:
        """The only result, with all its checks. So call it after those of the inputs."""
        result = self.result_like("out", value, Operand(shape, (), dtype_named(dtype)))
        self.check_written("out", result, may_be)
        return result

    def check_written(self, name: str, operand: Operand, may_be: Sequence[str] = ()) -> None:
        """Refuses an array that shares memory with itself or another, so call it once all have been seen.

        It may be exactly one of those in `may_be`.
        """
        if not operand.given:
            return
        if not self._arrays[name].writable:
            raise self.error(f"{name} is written, but it is read-only; kk.empty(..., like=x) makes a writable array")
        if operand.may_overlap_itself():
            raise self.error(
                f"{name} is written, so its axes must not overlap or interleave, but its strides are {operand.strides}"
            )
        for other in self._arrays:
            overlap = "none" if other == name else self.overlap(name, other)
            if overlap == "partial" and other in may_be:
                raise self.error(f"{name} may be {other} itself, but must not overlap it in any other way")
            if overlap != "none" and other not in may_be:
                raise self.error(f"{name} is written, so it must not overlap {other}")

    def all_in_c_order(self) -> bool:
        """If so, the call can do without `kk.strided`."""
        return all(Operand(each.shape, each.strides, None).in_c_order() for each in self._arrays.values())

    def overlap(self, first: str, second: str) -> str:
        if first not in self._arrays or second not in self._arrays:
            return "none"
        return kk.overlap(self._arrays[first], self._arrays[second])

    def number(self, name: str, value: Any, minimum: float = -math.inf) -> float:
        if _is_bool(value) or not number_kind(type(value)):
            raise self.error(f"{name} must be a number, not {type(value).__name__}")
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if abs(number) > LARGEST_FOR_FLOAT32 and is_finite(value):
            raise self.error(f"{name} is beyond the range of float32")
        if not number >= minimum:
            wanted = "a number" if minimum == -math.inf else f"at least {minimum:g}"
            raise self.error(f"{name} must be {wanted}, not {value}")
        return number

    def epsilon(self, name: str, value: Any) -> float:
        """One that the kernel would see as 0 would no longer keep a division finite."""
        number = self.number(name, value, minimum=0)
        if 0 < number < _LEAST_NORMAL_FLOAT32:
            raise self.error(f"{name} must be 0 or at least {_LEAST_NORMAL_FLOAT32:.2g}, not {value}")
        return number

    def flag(self, name: str, value: Any) -> bool:
        if not _is_bool(value):
            raise self.error(f"{name} must be True or False, not {type(value).__name__}")
        return bool(value)

    def _match(self, name: str, shape: tuple[int, ...], axes: list[str]) -> None:
        known = self.sizes | {axis: int(axis) for axis in axes if axis.isdigit()}
        if len(shape) != len(axes) or any(known.get(axis, got) != got for axis, got in zip(axes, shape, strict=True)):
            extents = ", ".join(str(known.get(axis, axis)) for axis in axes)
            wanted = f"[{', '.join(axes)}]" + (f" = [{extents}]" if self.sizes.keys() & axes else "")
            raise self.error(f"{name} must have the shape {wanted}, not {list(shape)}")
        self.sizes.update(pair for pair in zip(axes, shape, strict=True) if not pair[0].isdigit())


def _numpy_dtype(dtype: Any) -> Any:
    import numpy  # late, as everywhere in kernelkit, to keep importing quick

    return numpy.dtype(dtype)


def _is_bool(value: object) -> bool:
    return isinstance(value, bool | _numpy_dtype(bool).type)


def dtype_named(name: Any) -> Any:
    """NumPy's dtype for any library's, or for a name that NumPy may not know yet."""
    return kk.empty(0, name, device="cpu").dtype


def _one_of(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} or {names[-1]}"
