"""Calls a function that launches kernels from inside an XLA computation."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kernelkit._runtime import dtypes
from kernelkit._runtime.array import Array
from kernelkit._runtime.specialization import identity_of
from kernelkit._tracing import xla_buffers
from kernelkit.errors import ArgumentError, UnsupportedError

jax: Any = sys.modules["jax"]
_buffer_callback = importlib.import_module("jax.experimental.buffer_callback").buffer_callback

# (inputs, outputs)
Body = Callable[[list[Array], list[Array]], None]


class Static:
    """What a call is compiled for, besides its arrays. Python would take 1, 1.0 and True, or 0.0 and -0.0, for one."""

    def __init__(self, value: Any) -> None:
        self.value, self._key = value, _key_of(value)
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key


def _key_of(value: Any) -> object:
    if isinstance(value, tuple | list):
        return type(value), *map(_key_of, value)
    is_number = isinstance(value, float | complex | jax.numpy.generic)
    return type(value), identity_of(value) if is_number else value


def is_operand(value: object) -> bool:
    return isinstance(value, jax.Array | jax.core.Tracer | sys.modules["numpy"].ndarray)


def check_dtype(name: str, dtype: Any) -> None:
    code = None if jax.dtypes.issubdtype(dtype, jax.dtypes.extended) else dtypes.code_of(dtype)
    if code is None or dtypes.is_numpy_only(code):
        raise ArgumentError(f"{name}: kernels cannot take an array of {dtype}")
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise ArgumentError(f"{name}: JAX has no {dtype} arrays unless jax_enable_x64 is set")


def call(name: str, body: Body, inputs: Sequence[Any], results: Sequence[Any], aliases: Mapping[int, int]) -> list[Any]:
    """`results` have a shape and a dtype. `aliases` names, by input, an output that starts with its values."""
    for each in (*inputs, *results):
        check_dtype(name, each.dtype)

    def callback(context: Any, outputs: list[Any], *operands: Any) -> None:
        written = [xla_buffers.array_of(each, writable=True) for each in outputs]
        read = [xla_buffers.array_of(each, writable=False) for each in operands]
        xla_buffers.run_on_stream(context, written[0].device, body, read, written)

    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in results]
    outputs = _buffer_callback(callback, shapes, vmap_method="sequential", input_output_aliases=dict(aliases))(*inputs)
    return [_varying_like(inputs, each) for each in outputs]


def _varying_like(inputs: Sequence[Any], output: Any) -> Any:
    """Inside shard_map. JAX would take a callback's result to be the same on every device, and skip collectives."""

    def axes_of(x: Any) -> frozenset[Any]:
        kind = jax.typeof(x)
        return frozenset(kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma)

    missing = frozenset().union(*map(axes_of, inputs)) - axes_of(output)
    return jax.lax.pcast(output, tuple(missing), to="varying") if missing else output


def forward_only(name: str, advice: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def refuse(*_: object) -> None:
        raise UnsupportedError(f"{name} is forward-only, and JAX is differentiating it; {advice}")

    guarded: Any = jax.custom_jvp(function)
    guarded.defjvp(refuse)
    return guarded  # type: ignore[no-any-return]
