"""What the functions that accept differentiable arrays need to know of each library."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import kernelkit as kk
from kernelkit._tracing import detection


def is_mlx_array(x: object) -> bool:
    return isinstance(x, getattr(sys.modules.get("mlx.core"), "array", ()))


def refuse_traced_by_mlx(op: str, values: Iterable[object]) -> None:
    """A result made outside MLX has no tie to its inputs, so MLX would give a gradient of zero."""
    mx = sys.modules["mlx.core"]
    for value in filter(is_mlx_array, values):
        try:
            # MLX has no way to ask whether an array is being traced, but it refuses this for one that is.
            mx.async_eval(mx.stop_gradient(value))
        except ValueError:
            raise kk.UnsupportedError(f"{op} is forward-only, and MLX is tracing one of its arguments") from None


def detached(x: Any) -> Any:
    """The same memory with no gradient, for a function whose result has none."""
    if getattr(x, "requires_grad", False):
        return x.detach()
    # Under jit or vmap there is no value, and the tracer is refused later.
    if hasattr(x, "to_concrete_value") and (value := x.to_concrete_value()) is not None:
        return value
    return x


def is_traced(x: Any) -> bool:
    """Whether PyTorch or JAX is recording what is done with it, to differentiate, batch or compile that."""
    if detection.is_compiling() and x is not None:
        return True
    torch = sys.modules.get("torch")
    if torch and isinstance(x, torch.Tensor):
        return bool(
            torch.compiler.is_compiling()
            or (x.requires_grad and torch.is_grad_enabled())
            or torch._C._functorch.is_functorch_wrapped_tensor(x)
            or torch.autograd.forward_ad.unpack_dual(x).tangent is not None
            or torch.jit.is_tracing()
        )
    return isinstance(x, getattr(sys.modules.get("jax.core"), "Tracer", ()))
