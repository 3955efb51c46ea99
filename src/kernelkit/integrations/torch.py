"""Makes a function that launches kernels a PyTorch operator."""

from __future__ import annotations

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from kernelkit.errors import ArgumentError, UnsupportedError

__all__ = ["op", "register_ops"]

_NAME = re.compile(r"([A-Za-z]\w*::)?[A-Za-z_]\w*", re.ASCII)
_DEFAULT_LIBRARY = "kernelkit_user"


def _torch() -> Any:
    if (torch := sys.modules.get("torch")) is None:
        raise UnsupportedError("import torch first; kernelkit never does")
    return torch


def _schema(name: str, fn: Callable[..., Any], mutates: tuple[str, ...]) -> str:
    """From the annotations. What has none is a tensor, or of its default's type."""
    torch = _torch()

    def annotated(parameter: inspect.Parameter) -> inspect.Parameter:
        if parameter.name.startswith("_"):
            raise ValueError(f"the name of the parameter {parameter.name} must not start with an underscore")
        if parameter.annotation is not parameter.empty:
            return parameter
        default = parameter.default
        kind = torch.Tensor if default is parameter.empty else torch.Tensor | None if default is None else type(default)
        return parameter.replace(annotation=kind)

    def prototype() -> None:
        """PyTorch reads only its signature."""

    try:
        signature = inspect.signature(fn, eval_str=True, locals={"torch": torch, "Tensor": torch.Tensor})
        if signature.return_annotation is signature.empty:
            signature = signature.replace(return_annotation=None if mutates else torch.Tensor)
        vars(prototype)["__signature__"] = signature.replace(
            parameters=[*map(annotated, signature.parameters.values())]
        )
        schema: str = torch.library.infer_schema(prototype, mutates_args=mutates)
    except (NameError, TypeError, ValueError) as error:
        raise ArgumentError(f"{name}: PyTorch cannot make an operator of this function: {error}") from None
    return schema


def op(
    name: str,
    fn: Callable[..., Any],
    *,
    fake: Callable[..., Any] | None,
    mutates: str | Iterable[str] = (),
    backward: Callable[..., Any] | None = None,
) -> Any:
    """The operator `torch.ops.<library>.<name>.default`, which runs `fn`. `name` is "library::name".

    `fake` takes the same arguments, and gives empty tensors like the results; it may be None if there are none.
    `mutates` names the parameters that `fn` writes. `backward(gradient, *arguments)` gives a gradient for each tensor
    parameter, and may launch kernels too. docs/frameworks.md has the details.
    """
    torch = _torch()
    from kernelkit._tracing import torch_backward, torch_operator

    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ArgumentError(f"an operator's name is like 'my_library::scale', not {name!r}")
    name = name if "::" in name else f"{_DEFAULT_LIBRARY}::{name}"
    library, local = name.split("::")
    if library == "kernelkit":
        raise ArgumentError(f"{name}: that library is for the built-in ops; use a name of your own")
    for taken in (local, f"{local}_backward")[: 1 + (backward is not None)]:
        if hasattr(getattr(torch.ops, library), taken):
            raise ArgumentError(f"{library}::{taken} exists already, and compiled code may use it; choose another name")
    for role, function in (("fn", fn), ("fake", fake), ("backward", backward)):
        if not callable(function) and (function is not None or role == "fn"):
            raise ArgumentError(f"{name}: {role} must be a function, not {type(function).__name__}")

    written = (mutates,) if isinstance(mutates, str) else tuple(mutates)
    schema = _schema(name, fn, written)
    has_results = not schema.endswith("-> ()")
    if has_results and fake is None:
        raise ArgumentError(f"{name} has results, so fake= must be a function that gives empty tensors like them")
    if not has_results and not written:
        raise ArgumentError(f"{name} returns nothing, so mutates= must name what it writes, or it would be skipped")
    parameters = inspect.signature(fn).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    if backward is None:
        record = torch_operator.refusing_gradients(name, "give it backward=, or use .detach() or torch.no_grad()")
    else:
        record = torch_backward.recorder(name, schema, defaults, backward)
    return torch_operator.define(name, schema, fn, fake or (lambda *args, **kwargs: None), record, defaults)


def register_ops() -> None:
    """Defines the operators of `kernelkit.ops`, which `torch.export.load` needs. Tracing does so by itself."""
    _torch()
    importlib.import_module("kernelkit.ops")
    importlib.import_module("kernelkit._tracing.torch_built_ins")
