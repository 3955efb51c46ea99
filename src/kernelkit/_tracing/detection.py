"""Tells whether a library is tracing, without importing one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any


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
