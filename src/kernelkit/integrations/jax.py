"""Makes a function that launches kernels one that JAX can trace."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from kernelkit.errors import ArgumentError, UnsupportedError

__all__ = ["op"]


def op(fn: Callable[..., Any], *, outputs: Callable[..., Any]) -> Callable[..., Any]:
    """A JAX function that has XLA allocate its results and then calls `fn(*arguments, *results, **keywords)`.

    `outputs` takes the arguments, with a `jax.ShapeDtypeStruct` for each array. It gives something with the shape and
    dtype of the result, or a tuple of those. `fn` gets a `kk.Array` for each array, and its launches go to XLA's
    stream. docs/frameworks.md has the details.
    """
    if not sys.modules.get("jax"):
        raise UnsupportedError("import jax first; kernelkit never does")
    for role, function in (("fn", fn), ("outputs", outputs)):
        if not callable(function):
            raise ArgumentError(f"jax.op: {role} must be a function, not {type(function).__name__}")
    from kernelkit._tracing.jax_function import JaxFunction

    traced = JaxFunction(fn, outputs)

    @functools.wraps(fn, assigned=("__module__", "__name__", "__qualname__", "__doc__"), updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return traced.call(args, kwargs)

    del call.__wrapped__  # its signature has the results too, which would mislead jit and custom_vjp
    return call
