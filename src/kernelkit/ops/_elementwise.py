"""The elementwise ops and `cast`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import kernelkit as kk
from kernelkit import empty, strided
from kernelkit._tracing.built_in import Abstract
from kernelkit._tracing.traceable import Function, traceable
from kernelkit.ops import _results
from kernelkit.ops._calls import Arguments, forward_only
from kernelkit.ops._mapping import Plan, planned
from kernelkit.ops._numbers import number_kind
from kernelkit.ops._results import NUMBERS, as_real, computed_in

_KEEP_INTEGERS = ("add", "subtract", "multiply", "relu")


def _result_dtype(op: str, *dtypes: str | type) -> str:
    """A Python number is `int` or `float`. It takes the array's type, unless that would drop its fraction."""
    arrays = [each for each in dtypes if isinstance(each, str)]
    dtype = _results.promoted(op, arrays[0], arrays[-1])
    return dtype if op in _KEEP_INTEGERS and float not in dtypes else as_real(dtype)


def _result_shape(op: str, a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if (shape := _results.broadcast(a, b)) is None:
        raise kk.ArgumentError(f"{op}: the shapes {list(a)} and {list(b)} do not broadcast")
    return shape


@cache
def _stand_in(kind: type) -> int | float | None:
    """For a number of this type, since a plan must serve every value. None for an array."""
    found = number_kind(kind)
    return None if found is None else found(0)


def _binary(op: str, names: tuple[str, str] = ("a", "b")) -> Callable[[Any, Any, Any], Any]:
    @forward_only(op)
    def plan_for(a: Any, b: Any, out: Any) -> Plan:
        arguments, values = Arguments(op), (a, b)
        if all(type(value) in (int, float) for value in values):
            raise arguments.error(f"at least one of {names[0]} and {names[1]} must be an array")
        inputs = [
            None if type(value) in (int, float) else arguments.array(name, value, None, NUMBERS)
            for name, value in zip(names, values, strict=True)
        ]
        dtypes = (each.dtype.name if each else type(value) for each, value in zip(inputs, values, strict=True))
        dtype = _result_dtype(op, *dtypes)
        shape = _result_shape(op, *(each.shape if each else () for each in inputs))
        result = arguments.out(out, shape, dtype, may_be=names)
        return planned(arguments, inputs, result, computed_in(dtype))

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
    def plan_for(x: Any, out: Any, target: str | None) -> Plan:
        arguments = Arguments(op)
        source = arguments.array("x", x, None, (*NUMBERS, "bool") if target else NUMBERS)
        if target and target not in (*NUMBERS, "bool"):
            raise arguments.error(f"dtype must be bool, an integer or a float of 16 bits or more, not {target}")
        dtype = target or _result_dtype(op, source.dtype.name)
        result = arguments.out(out, source.shape, dtype, may_be=("x",))
        wide = computed_in(source.dtype.name if target else dtype)
        return planned(arguments, [source, None], result, wide)

    def call(x: Any, out: Any, target: str | None = None) -> Any:
        shape, dtype, kernel, layout, threads, block, _ = plan_for(x, out, target)
        if out is None:
            out = empty(shape, dtype, like=x)
        kernel(strided(x), None, strided(out), layout, 0, threads=threads, block=block)
        return out

    return call


def _traceable_binary(op: str) -> Callable[[Function], Function]:
    def declared(a: Any, b: Any) -> tuple[Any, str]:
        kinds = (x.dtype.name if isinstance(x, Abstract) else number_kind(type(x)) or float for x in (a, b))
        return _result_shape(op, getattr(a, "shape", ()), getattr(b, "shape", ())), _result_dtype(op, *kinds)

    if op == "silu_mul":
        return traceable(lambda gate, x: declared(gate, x), batched=("gate", "x"))
    return traceable(declared, batched=("a", "b"))


def _traceable_unary(op: str) -> Callable[[Function], Function]:
    return traceable(lambda x: (x.shape, _result_dtype(op, x.dtype.name)), batched=("x",))


_add, _subtract, _multiply, _divide = map(_binary, ("add", "subtract", "multiply", "divide"))
_silu_mul = _binary("silu_mul", ("gate", "x"))
_relu, _gelu, _silu, _sigmoid, _tanh, _exp = map(_unary, ("relu", "gelu", "silu", "sigmoid", "tanh", "exp"))
_cast = _unary("cast")
_dtype_names: dict[Any, str] = {}


@_traceable_binary("add")
def add(a: Any, b: Any, *, out: Any = None) -> Any:
    """a + b, with broadcasting. Either may be a number."""
    return _add(a, b, out)


@_traceable_binary("subtract")
def subtract(a: Any, b: Any, *, out: Any = None) -> Any:
    """a - b, with broadcasting. Either may be a number."""
    return _subtract(a, b, out)


@_traceable_binary("multiply")
def multiply(a: Any, b: Any, *, out: Any = None) -> Any:
    """a * b, with broadcasting. Either may be a number."""
    return _multiply(a, b, out)


@_traceable_binary("divide")
def divide(a: Any, b: Any, *, out: Any = None) -> Any:
    """a / b, with broadcasting. Either may be a number, and integers give float32."""
    return _divide(a, b, out)


@_traceable_binary("silu_mul")
def silu_mul(gate: Any, x: Any, *, out: Any = None) -> Any:
    """silu(gate) * x, rounded once, with broadcasting."""
    return _silu_mul(gate, x, out)


@_traceable_unary("relu")
def relu(x: Any, *, out: Any = None) -> Any:
    """max(x, 0), where NaN stays NaN."""
    return _relu(x, out)


@_traceable_unary("gelu")
def gelu(x: Any, *, out: Any = None) -> Any:
    """x times the normal distribution at x: the exact form, not the one with tanh."""
    return _gelu(x, out)


@_traceable_unary("silu")
def silu(x: Any, *, out: Any = None) -> Any:
    """x * sigmoid(x)."""
    return _silu(x, out)


@_traceable_unary("sigmoid")
def sigmoid(x: Any, *, out: Any = None) -> Any:
    """1 / (1 + exp(-x))."""
    return _sigmoid(x, out)


@_traceable_unary("tanh")
def tanh(x: Any, *, out: Any = None) -> Any:
    """The hyperbolic tangent."""
    return _tanh(x, out)


@_traceable_unary("exp")
def exp(x: Any, *, out: Any = None) -> Any:
    """e to the power of x."""
    return _exp(x, out)


@traceable(lambda x, dtype: (x.shape, dtype), batched=("x",))
def cast(x: Any, dtype: Any, *, out: Any = None) -> Any:
    """A copy of x in another dtype, which may be any library's. A float saturates as an integer, and NaN gives 0."""
    try:
        name = _dtype_names[type(dtype), dtype]
    except KeyError:
        name = _dtype_names[type(dtype), dtype] = _results.name_of("cast", dtype)
    except TypeError:
        name = _results.name_of("cast", dtype)
    return _cast(x, out, name)
