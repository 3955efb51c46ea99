"""Gives a PyTorch operator its derivative. The user's function becomes an operator too, so it may launch kernels."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kernelkit._tracing.torch_entries import Recorder
from kernelkit._tracing.torch_operator import define, refusing_gradients
from kernelkit._tracing.torch_state import torch
from kernelkit.errors import ArgumentError, UnsupportedError


def _check_schema(name: str, schema: Any) -> None:
    if schema.is_mutable:
        raise ArgumentError(f"{name}: an op with backward= cannot have mutates=; let it return new tensors")
    if not schema.returns or any(str(each.type) != "Tensor" for each in schema.returns):
        raise ArgumentError(f"{name}: an op with backward= must return a tensor or a tuple of tensors")
    for each in schema.arguments:
        if "Tensor" in str(each.type) and (each.kwarg_only or "List" in str(each.type)):
            raise ArgumentError(f"{name}: with backward=, {each.name} must be a single tensor, and not keyword-only")


def _own_gradients(
    name: str, given: Any, tensors: dict[str, Any], wanted: Sequence[bool], inputs: Sequence[Any]
) -> list[Any]:
    """What an operator may return: new tensors in C order, each like its argument."""
    given = list(given) if isinstance(given, tuple | list) else [given]
    if len(given) != len(tensors):
        names = ", ".join(tensors)
        raise ArgumentError(f"{name}: backward must give one gradient for each tensor ({names}), not {len(given)}")
    taken, gradients = {x.untyped_storage().data_ptr() for x in inputs}, []
    for (parameter, x), gradient, is_wanted in zip(tensors.items(), given, wanted, strict=True):
        if not is_wanted:
            continue
        if not isinstance(gradient, torch.Tensor) or (gradient.shape, gradient.device) != (x.shape, x.device):
            is_tensor = isinstance(gradient, torch.Tensor)
            got = f"{list(gradient.shape)} on {gradient.device}" if is_tensor else type(gradient).__name__
            raise ArgumentError(
                f"{name}: {parameter} requires a gradient, a tensor of {list(x.shape)} on {x.device}, "
                f"but backward gave {got}"
            )
        is_shared = gradient.untyped_storage().data_ptr() in taken or gradient.storage_offset()
        if is_shared or gradient.dtype != x.dtype or not gradient.is_contiguous():
            gradient = x.new_empty(x.shape).copy_(gradient)
        taken.add(gradient.untyped_storage().data_ptr())
        gradients.append(gradient)
    return gradients


def recorder(name: str, schema_text: str, defaults: Mapping[str, Any], backward: Callable[..., Any]) -> Recorder:
    schema = torch._C.parse_schema(name + schema_text)
    _check_schema(name, schema)
    names = [each.name for each in schema.arguments]
    places = [at for at, each in enumerate(schema.arguments) if "Tensor" in str(each.type)]
    takes_result = "result" in inspect.signature(backward).parameters and "result" not in names

    def as_returned(tensors: Sequence[Any]) -> Any:
        return tuple(tensors) if len(schema.returns) > 1 else tensors[0]

    def run(gradients: list[Any], results: list[Any], wanted: list[bool], /, *args: Any, **kwargs: Any) -> list[Any]:
        extra = {"result": as_returned(results)} if takes_result else {}
        # That of a sum is one element, expanded, which no plain kernel takes.
        given = backward(as_returned([each.contiguous() for each in gradients]), *args, **kwargs, **extra)
        tensors = {names[at]: args[at] for at in places}
        inputs = [x for x in (*gradients, *results, *tensors.values()) if x is not None]
        return _own_gradients(name, given, tensors, wanted, inputs)

    def fake(gradients: list[Any], results: list[Any], wanted: list[bool], /, *args: Any, **_: Any) -> list[Any]:
        return [args[at].new_empty(args[at].shape) for at, is_wanted in zip(places, wanted, strict=True) if is_wanted]

    parameters = schema_text[1 : schema_text.rindex(") ->")]
    backward_operator = define(
        f"{name}_backward",
        f"(Tensor[] _gradients, Tensor[] _results, bool[] _wanted, {parameters}) -> Tensor[]",
        run,
        fake,
        refusing_gradients(f"the backward of {name}", "there is no second derivative"),
        defaults,
    )

    def forward(context: Any, call: tuple[Any, ...], *tensors: Any) -> Any:
        function, args, kwargs = call
        result = function(*args, **kwargs)
        results = (result if isinstance(result, tuple) else (result,)) if takes_result else ()
        context.save_for_backward(*tensors, *results)
        context.others = [None if at in places else value for at, value in enumerate(args)], kwargs
        return result

    def differentiate(context: Any, *gradients: Any) -> tuple[Any, ...]:
        saved, wanted = context.saved_tensors, list(context.needs_input_grad[1:])
        args, kwargs = list(context.others[0]), context.others[1]
        for at, tensor in zip(places, saved, strict=False):
            args[at] = tensor
        found = iter(backward_operator(list(gradients), list(saved[len(places) :]), wanted, *args, **kwargs))
        return None, *(next(found) if is_wanted else None for is_wanted in wanted)

    members = {"forward": staticmethod(forward), "backward": staticmethod(differentiate)}
    node: Any = type(name.replace("::", "_"), (torch.autograd.Function,), members)
    # Function.apply would spend half of its time on preparing for torch.func.
    apply, in_transform = super(torch.autograd.Function, node).apply, torch._C._are_functorch_transforms_active

    def record(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if in_transform():
            raise UnsupportedError(f"{name} cannot be differentiated by torch.func; use torch.autograd")
        return apply((function, args, kwargs), *[args[at] for at in places])

    return record
