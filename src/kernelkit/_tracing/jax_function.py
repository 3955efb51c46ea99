"""A user's function that launches kernels, as a JAX function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from kernelkit._runtime.array import Array
from kernelkit._tracing import jax_call
from kernelkit._tracing.jax_call import Static, jax
from kernelkit.errors import ArgumentError

_OPERAND = object()  # stands for an array among the static arguments


class JaxFunction:
    def __init__(self, function: Callable[..., Any], outputs: Callable[..., Any]) -> None:
        self._function, self._outputs = function, outputs
        self._name = getattr(function, "__name__", type(function).__name__)
        # So that a call outside `jit` compiles once.
        self._compiled = jax.jit(self._trace, static_argnums=0, inline=True)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        try:
            static = Static((structure, [_OPERAND if jax_call.is_operand(each) else each for each in leaves]))
        except TypeError as error:
            raise ArgumentError(f"{self._name}: an argument that is no JAX array must be hashable: {error}") from None
        return self._compiled(static, *filter(jax_call.is_operand, leaves))

    def _trace(self, static: Static, *arrays: Any) -> Any:
        structure, leaves = static.value

        def arguments_with(operands: Sequence[Any]) -> Any:
            rest = iter(operands)
            return structure.unflatten([next(rest) if each is _OPERAND else each for each in leaves])

        def body(inputs: list[Array], outputs: list[Array]) -> None:
            args, kwargs = arguments_with(inputs)
            returned = self._function(*args, *outputs, **kwargs)
            for each in returned if isinstance(returned, tuple | list) else (returned,):
                if each is not None and not any(each is output for output in outputs):
                    raise ArgumentError(f"{self._name} must write its results to its last arguments, not return others")

        args, kwargs = arguments_with([jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arrays])
        declared = self._outputs(*args, **kwargs)
        is_tuple = isinstance(declared, tuple | list)
        results = list(declared) if is_tuple else [declared]
        if not results or not all(hasattr(each, "shape") and hasattr(each, "dtype") for each in results):
            wanted = "a jax.ShapeDtypeStruct or a tuple of them"
            raise ArgumentError(f"{self._name}: outputs must give {wanted}, not {declared!r}")

        def launch(*operands: Any) -> list[Any]:
            return jax_call.call(self._name, body, operands, results, {})

        made = jax_call.forward_only(self._name, "wrap it in jax.custom_vjp", launch)(*arrays)
        return tuple(made) if is_tuple else made[0]
