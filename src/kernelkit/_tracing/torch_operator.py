"""Defines a PyTorch operator whose body launches kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from kernelkit._tracing.torch_entries import Recorder, entries_of
from kernelkit._tracing.torch_state import torch
from kernelkit.errors import ArgumentError

_libraries: list[Any] = []  # an operator lives as long as its library


def refusing_gradients(name: str, advice: str) -> Recorder:
    def refuse(*_: object) -> None:
        raise ArgumentError(f"{name} is forward-only, but one of its tensors requires a gradient; {advice}")

    return refuse


def _keep_from_compiling(function: Callable[..., Any]) -> None:
    """Where torch.compile has given up on the caller, it would try this function next, and warn of every launch."""
    with suppress(AttributeError, TypeError):  # not public, but `torch.compiler.disable` costs microseconds
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def define(
    name: str,
    schema: str,
    function: Callable[..., Any],
    fake: Callable[..., Any],
    record: Recorder,
    defaults: Mapping[str, Any] | None = None,
) -> Any:
    """`name` is "library::operator", perhaps with ".overload". Gives PyTorch's object for that overload.

    `defaults` are those of the schema, as Python has them: the schema's own dtypes are numbers.
    """
    namespace, _, local = name.partition("::")
    base, _, overload = local.partition(".")
    library = torch.library.Library(namespace, "FRAGMENT")
    library.define(local + schema, tags=[torch.Tag.pt2_compliant_tag])
    _libraries.append(library)
    operator = getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")
    entries = entries_of(operator, function, defaults or {}, record)
    for entry in filter(None, entries):
        _keep_from_compiling(entry)
    if entries.direct:
        # Calling an operator calls this, and the dispatcher alone takes 3 us. It is set first, as it is the hash too.
        operator._op = entries.direct
    library.impl(local, entries.body, "CompositeExplicitAutograd")
    library.impl(local, entries.with_autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(name, fake, lib=library)
    return operator
