"""The elementwise ops and `cast`. elementwise.h is the kernel."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import kernelkit as kk
from kernelkit import empty, strided
from kernelkit.ops import _results, _sources
from kernelkit.ops._calls import Arguments, Operand, forward_only
from kernelkit.ops._dense_calls import alignment_of, dtype_named, result_of
from kernelkit.ops._results import NUMBERS, as_real, bits_of, computed_in
from kernelkit.ops._strided import (
    axes_of,
    broadcast_strides,
    count_packs,
    lanes_for,
    merged,
    moves_in_packs,
    threads_for,
)

_KEEP_INTEGERS = ("add", "subtract", "multiply", "relu")
_CPU_LANES = (64, 8)


class _Tiling(NamedTuple):
    pack_bytes: int  # of the widest array
    block: int


_ON_A_GPU = _Tiling(pack_bytes=16, block=256)


class _Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    kernel: Any
    layout: tuple[Any, ...]
    threads: int
    block: int
    number: Callable[[Any], Any]  # checks one, for the type that the kernel computes in


def _number_for(op: str, dtype: str) -> Callable[[Any], Any]:
    kind, arguments = float if dtype in _results.REALS else int, Arguments(op)
    if kind is int:
        low = 0 if dtype in ("bool", *_results.INTEGERS[4:]) else -1 << bits_of(dtype) - 1
        bounds: tuple[float, float] = low, low + (1 << bits_of(dtype)) - 1
    else:
        largest = float.fromhex("0x1.fffffep127" if dtype == "float32" else "0x1.fffffffffffffp1023")
        bounds = -largest, largest

    def checked(number: Any) -> Any:
        if bounds[0] <= number <= bounds[1] or number - number != 0:  # the second is for infinities and NaN
            return kind(number)
        raise arguments.error(f"the number {number} is beyond the range of {dtype}")

    return checked


def _planned(
    arguments: Arguments, inputs: list[Operand | None], arrays: list[Any], result: Operand, wide: str
) -> _Plan:
    """Of the two `inputs`, a number is None. `arrays` are those and `out`."""
    rank, absent = len(result.shape), Operand((), (), next(each for each in inputs if each).dtype)
    operands = [*(each or absent for each in inputs), result]
    axes = merged(axes_of(result.shape, *(broadcast_strides(each, rank) for each in operands)), arrays=3, leader=2)
    sizes = [each.dtype.itemsize for each in operands]
    on_cpu = _sources.takes_cpu_forms(arguments.device)
    choices = _CPU_LANES if on_cpu else (_ON_A_GPU.pack_bytes // max(sizes),)
    lanes = choices[0] if len(axes) == 1 else lanes_for(axes[-1][0], choices)
    spread = not on_cpu and not all(
        moves_in_packs(axes[-1], axes[:-1], at, sizes[at], alignment_of(arrays[at]), lanes) for at in range(3)
    )
    file = _sources.file_for("elementwise", (each.dtype.name for each in operands), arguments)
    kernel = _sources.kernel_in(file, ON_CPU=int(on_cpu), NARROW=int(sizes[2] == 2 and not on_cpu)).specialize(
        Op=arguments.op.title().replace("_", ""),
        **dict(zip(("A", "B", "Out"), (each.dtype for each in operands), strict=True)),
        Wide=dtype_named(wide),
        RANK=len(axes),
        LANES=lanes,
        SPREAD=spread,
    )
    packs = count_packs(axes, lanes)
    layout = (axes,), packs, inputs.index(None) if None in inputs else -1
    number = _number_for(arguments.op, wide)
    return _Plan(result.shape, result.dtype, kernel, layout, threads_for(packs), _ON_A_GPU.block, number)


def result_dtype(op: str, *dtypes: str | type) -> str:
    """A Python number is `int` or `float`. It takes the array's type, unless that would drop its fraction."""
    arrays = [each for each in dtypes if isinstance(each, str)]
    dtype = _results.promoted(op, arrays[0], arrays[-1])
    return dtype if op in _KEEP_INTEGERS and float not in dtypes else as_real(dtype)


def result_shape(op: str, a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if (shape := _results.broadcast(a, b)) is None:
        raise kk.ArgumentError(f"{op}: the shapes {list(a)} and {list(b)} do not broadcast")
    return shape


@cache
def _stand_in(kind: type) -> int | float | None:
    """For a number of this type, since a plan must serve every value. None for an array."""
    return 0 if issubclass(kind, numbers.Integral) else 0.0 if issubclass(kind, numbers.Real) else None


def _binary(op: str, names: tuple[str, str] = ("a", "b")) -> Callable[[Any, Any, Any], Any]:
    @forward_only(op)
    def plan_for(a: Any, b: Any, out: Any) -> _Plan:
        arguments, values = Arguments(op), (a, b)
        arrays = [None if type(value) in (int, float) else value for value in values]
        if all(type(value) in (int, float) for value in values):
            raise arguments.error(f"at least one of {names[0]} and {names[1]} must be an array")
        inputs = [
            None if type(value) in (int, float) else arguments.array(name, value, None, NUMBERS)
            for name, value in zip(names, values, strict=True)
        ]
        dtypes = (each.dtype.name if each else type(value) for each, value in zip(inputs, values, strict=True))
        dtype = result_dtype(op, *dtypes)
        shape = result_shape(op, *(each.shape if each else () for each in inputs))
        result = result_of(arguments, out, shape, dtype, may_be=names)
        return _planned(arguments, inputs, [*arrays, out], result, computed_in(dtype))

    def call(a: Any, b: Any, out: Any) -> Any:
        for_a, for_b = _stand_in(type(a)), _stand_in(type(b))  # type: ignore[arg-type]
        shape, dtype, kernel, layout, threads, block, checked = plan_for(
            a if for_a is None else for_a, b if for_b is None else for_b, out
        )
        if for_a is not None:
            left, right, number, model = None, strided(b), checked(a), b
        elif for_b is not None:
            left, right, number, model = strided(a), None, checked(b), a
        else:
            left, right, number, model = strided(a), strided(b), 0, a
        if out is None:
            out = empty(shape, dtype, like=model)
        kernel(left, right, strided(out), layout, number, threads=threads, block=block)
        return out

    return call


def _unary(op: str) -> Callable[..., Any]:
    @forward_only(op)
    def plan_for(x: Any, out: Any, target: str | None) -> _Plan:
        arguments = Arguments(op)
        source = arguments.array("x", x, None, (*NUMBERS, "bool") if target else NUMBERS)
        if target and target not in (*NUMBERS, "bool"):
            raise arguments.error(f"dtype must be bool, an integer or a float of 16 bits or more, not {target}")
        dtype = target or result_dtype(op, source.dtype.name)
        result = result_of(arguments, out, source.shape, dtype, may_be=("x",))
        wide = computed_in(source.dtype.name if target else dtype)
        return _planned(arguments, [source, None], [x, None, out], result, wide)

    def call(x: Any, out: Any, target: str | None = None) -> Any:
        shape, dtype, kernel, layout, threads, block, _ = plan_for(x, out, target)
        if out is None:
            out = empty(shape, dtype, like=x)
        kernel(strided(x), None, strided(out), layout, 0, threads=threads, block=block)
        return out

    return call


_add, _subtract, _multiply, _divide = map(_binary, ("add", "subtract", "multiply", "divide"))
_silu_mul = _binary("silu_mul", ("gate", "x"))
_relu, _gelu, _silu, _sigmoid, _tanh, _exp = map(_unary, ("relu", "gelu", "silu", "sigmoid", "tanh", "exp"))
_cast = _unary("cast")
_dtype_names: dict[Any, str] = {}


def add(a: Any, b: Any, *, out: Any = None) -> Any:
    """a + b, with broadcasting. Either may be a number."""
    return _add(a, b, out)


def subtract(a: Any, b: Any, *, out: Any = None) -> Any:
    """a - b, with broadcasting. Either may be a number."""
    return _subtract(a, b, out)


def multiply(a: Any, b: Any, *, out: Any = None) -> Any:
    """a * b, with broadcasting. Either may be a number."""
    return _multiply(a, b, out)


def divide(a: Any, b: Any, *, out: Any = None) -> Any:
    """a / b, with broadcasting. Either may be a number, and integers give float32."""
    return _divide(a, b, out)


def silu_mul(gate: Any, x: Any, *, out: Any = None) -> Any:
    """silu(gate) * x, rounded once, with broadcasting."""
    return _silu_mul(gate, x, out)


def relu(x: Any, *, out: Any = None) -> Any:
    """max(x, 0), where NaN stays NaN."""
    return _relu(x, out)


def gelu(x: Any, *, out: Any = None) -> Any:
    """x times the normal distribution at x: the exact form, not the one with tanh."""
    return _gelu(x, out)


def silu(x: Any, *, out: Any = None) -> Any:
    """x * sigmoid(x)."""
    return _silu(x, out)


def sigmoid(x: Any, *, out: Any = None) -> Any:
    """1 / (1 + exp(-x))."""
    return _sigmoid(x, out)


def tanh(x: Any, *, out: Any = None) -> Any:
    """The hyperbolic tangent."""
    return _tanh(x, out)


def exp(x: Any, *, out: Any = None) -> Any:
    """e to the power of x."""
    return _exp(x, out)


def cast(x: Any, dtype: Any, *, out: Any = None) -> Any:
    """A copy of x in another dtype, which may be any library's. A float saturates as an integer, and NaN gives 0."""
    try:
        name = _dtype_names[type(dtype), dtype]
    except KeyError:
        name = _dtype_names[type(dtype), dtype] = _results.name_of("cast", dtype)
    except TypeError:
        name = _results.name_of("cast", dtype)
    return _cast(x, out, name)
