"""Tells whether a library is tracing, without importing one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

compiler: Any = None


def has_torch() -> bool:
    """Once it is true, `compiler` is `torch.compiler`."""
    global compiler
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None


# torch.compile then runs it instead of reading it, which would copy sys.modules and fail if that changed meanwhile.
has_torch._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_compiling() -> bool:
    return has_torch() and bool(compiler.is_dynamo_compiling())


def _bind_to_torch() -> object:
    global torch_is_recording, forward_ad
    from kernelkit._tracing.torch_state import is_recording, torch

    forward_ad = torch.autograd.forward_ad
    torch_is_recording = is_recording
    return is_recording()


# Every op asks these two, so the first question looks them up for good.
torch_is_recording: Callable[[], object] = _bind_to_torch
forward_ad: Any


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
