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
    """Under `vmap` it makes one call where the op allows that, and else loops."""
    plain = partial(_launch, op, names, others)
    by_sequence = op.by_sequence(others | dict.fromkeys(names, True)) if op.by_sequence else ()
    if not (taking := op.batched or by_sequence):
        return plain
    function = _custom_vmap(lambda *arrays: plain(*arrays))

    def batch(size: int, is_batched: list[bool], *arrays: Any) -> tuple[Any, list[bool]]:
        operands = list(zip(names, is_batched, arrays, strict=True))
        if any(flag and name not in taking for name, flag, _ in operands):
            results = jax.vmap(plain, tuple(0 if flag else None for flag in is_batched))(*arrays)
        elif by_sequence:
            count = next(x.shape[flag] for name, flag, x in operands if name in taking)
            merged = (_merged(x, flag, size) if name in taking else x for name, flag, x in operands)
            results = [each.reshape(size, count, *each.shape[1:]) for each in function(*merged)]
        else:
            rank = max(x.ndim - flag for name, flag, x in operands if name in taking)
            results = function(*(_stacked(x, flag, size, rank) if name in taking else x for name, flag, x in operands))
        return results, [True] * len(results)

    function.def_vmap(batch)
    return function


def _stacked(x: Any, is_batched: bool, size: int, rank: int) -> Any:
    """With the mapped axis, and `rank` more."""
    shape = (1,) * (rank + is_batched - x.ndim) + x.shape[is_batched:]
    return jax.numpy.broadcast_to(x.reshape(size if is_batched else 1, *shape), (size, *shape))


def _merged(x: Any, is_batched: bool, size: int) -> Any:
    """With the mapped axis and its own first one as one."""
    count, *rest = shape = x.shape[is_batched:]
    return jax.numpy.broadcast_to(x, (size, *shape)).reshape(size * count, *rest)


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
