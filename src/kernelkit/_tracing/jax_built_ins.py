"""The built-in ops on JAX's tracers."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from kernelkit._runtime import interop
from kernelkit._runtime.array import Array
from kernelkit._tracing import jax_call
from kernelkit._tracing.built_in import Abstract, BuiltIn
from kernelkit._tracing.jax_call import Static, jax
from kernelkit.errors import ArgumentError, UnsupportedError

_custom_vmap = importlib.import_module("jax.custom_batching").custom_vmap
_DESTINATIONS = ("out", "state_out")


def call(op: BuiltIn, arguments: dict[str, Any]) -> Any:
    for name in _DESTINATIONS:
        if arguments.get(name) is not None:
            raise UnsupportedError(f"{op.name}: arrays are immutable while JAX traces, so leave out {name}=")
    arrays = {name: value for name, value in arguments.items() if jax_call.is_operand(value)}
    others = {name: value for name, value in arguments.items() if name not in arrays}
    for name, value in others.items():
        if interop.is_array(value):
            raise ArgumentError(f"{op.name}: while JAX traces, {name} must be a JAX array, not {type(value).__name__}")
        if any(map(jax_call.is_operand, jax.tree.leaves(value))):
            raise ArgumentError(f"{op.name}: {name} must hold plain numbers, not arrays; make it static")
    if op.keeps_c_order:  # as every array of JAX's is
        return next(iter(arrays.values()))
    try:
        static = Static((op, tuple(arrays), tuple(others.items())))
    except TypeError:
        op.check(others | _abstract(arrays))
        raise
    results = _compiled(static, *arrays.values())
    return tuple(results) if op.gives_tuple else results[0]


def _abstract(arrays: dict[str, Any]) -> dict[str, Abstract]:
    return {name: Abstract(x.shape, x.dtype) for name, x in arrays.items()}


@partial(jax.jit, static_argnums=0, inline=True)
def _compiled(static: Static, *arrays: Any) -> Any:
    """So that a call outside `jit`, as under a bare `vmap`, compiles once."""
    op, names, others = static.value
    function = _batchable(op, names, dict(others))
    return jax_call.forward_only(op.name, "use jax.lax.stop_gradient or jax.custom_vjp", function)(*arrays)


def _batchable(op: BuiltIn, names: Sequence[str], others: dict[str, Any]) -> Any:
    plain = partial(_launch, op, names, others)
    if not op.batched:
        return plain
    function = _custom_vmap(lambda *arrays: plain(*arrays))

    def batch(size: int, is_batched: list[bool], *arrays: Any) -> tuple[Any, list[bool]]:
        operands = list(zip(names, is_batched, arrays, strict=True))
        if any(flag and name not in op.batched for name, flag, _ in operands):
            return jax.vmap(plain, tuple(0 if flag else None for flag in is_batched))(*arrays), [True]
        rank = max(x.ndim - flag for name, flag, x in operands if name in op.batched)

        def stacked(x: Any, flag: bool) -> Any:
            shape = x.shape[flag:]
            padded = (1,) * (rank - len(shape)) + shape
            return jax.numpy.broadcast_to(x.reshape(size if flag else 1, *padded), (size, *padded))

        return function(*(stacked(x, flag) if name in op.batched else x for name, flag, x in operands)), [True]

    function.def_vmap(batch)
    return function


def _launch(op: BuiltIn, names: Sequence[str], others: dict[str, Any], *arrays: Any) -> list[Any]:
    for name, array in zip(names, arrays, strict=True):
        jax_call.check_dtype(f"{op.name}: {name}", array.dtype)
    abstract = others | _abstract(dict(zip(names, arrays, strict=True)))
    op.check(abstract)
    declared, receivers = op.results(abstract), op.receivers(abstract)

    def body(inputs: list[Array], outputs: list[Array]) -> None:
        given = {name: output for name, output in zip(receivers, outputs, strict=True) if name}
        returned = op.function(**others | dict(zip(names, inputs, strict=True)) | given)
        for output, result in zip(outputs, returned if op.gives_tuple else (returned,), strict=True):
            if result is not output:
                output.copy_from(result)

    # An input that is updated in place, as a pool is, becomes a result that starts with its values.
    aliases = {names.index(name): at for at, name in enumerate(receivers) if name in names}
    return jax_call.call(op.name, body, arrays, declared, aliases)
