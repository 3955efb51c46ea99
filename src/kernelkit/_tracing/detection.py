"""Tells whether a library is tracing, without importing one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable


def _bind_to_torch() -> bool:
    """Every op asks, so the names are looked up once."""
    global torch_is_recording
    torch = sys.modules["torch"]
    modes, in_jit_trace = torch._C._len_torch_dispatch_stack, torch._C._is_tracing
    forward_ad = torch.autograd.forward_ad

    def is_recording() -> object:
        return modes() or in_jit_trace() or forward_ad._current_level >= 0

    torch_is_recording = is_recording
    return bool(is_recording())


# By one of the means that use plain tensors, and so would silently miss a launch: make_fx and the other dispatch modes,
# torch.jit.trace and forward derivatives.
torch_is_recording: Callable[[], object] = _bind_to_torch


def has_jax_tracer(values: Iterable[object]) -> bool:
    tracer = getattr(sys.modules.get("jax.core"), "Tracer", ())
    return any(isinstance(value, tracer) for value in values)


def has_tracer(values: tuple[object, ...]) -> bool:
    tensors = [value for value in values if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))]
    if tensors:
        from kernelkit._runtime.interop.torch_tensors import is_tracer

        if any(map(is_tracer, tensors)):
            return True
    return has_jax_tracer(values)
