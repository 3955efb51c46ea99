"""What the functions that accept differentiable arrays need to know of each library."""

from __future__ import annotations

import sys
from typing import Any


def is_mlx_array(x: object) -> bool:
    return isinstance(x, getattr(sys.modules.get("mlx.core"), "array", ()))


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
