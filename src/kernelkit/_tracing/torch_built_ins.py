"""The built-in ops as the operators `torch.ops.kernelkit.*`. `torch_calls` describes their parameters."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any

from kernelkit._runtime import dtypes
from kernelkit._runtime.comparing import fingerprint
from kernelkit._tracing import built_in
from kernelkit._tracing.built_in import Abstract, BuiltIn
from kernelkit._tracing.torch_operator import define, refusing_gradients
from kernelkit._tracing.torch_state import torch
from kernelkit.errors import ArgumentError, UnsupportedError

_PARAMETERS = "Tensor[] inputs, SymInt[] integers, float[] reals, str form"
# PyTorch cannot compile an operator that writes and also returns a list, so there is one for each count.
_RETURNS = ("()", "Tensor", "(Tensor, Tensor)")
_CHECKS_KEPT = 512

Lists = dict[str, Sequence[Any]]


@lru_cache(maxsize=1024)
def _parse(form: str) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    """All the arguments, and those that are to be filled in."""
    arguments: dict[str, Any] = ast.literal_eval(form)
    return arguments, [(name, value) for name, value in arguments.items() if isinstance(value, list | tuple)]


def _filled(value: Any, lists: Lists) -> Any:
    if type(value) is list:
        return lists[value[0]][value[1]]
    return tuple(_filled(each, lists) for each in value) if type(value) is tuple else value


def _arguments(
    inputs: Sequence[Any], integers: Sequence[Any], reals: Sequence[Any], form: str, written: Sequence[Any] = ()
) -> dict[str, Any]:
    lists = {"inputs": inputs, "integers": integers, "reals": reals, "written": written}
    known, open_ones = _parse(form)
    arguments = known.copy()
    for name, value in open_ones:
        arguments[name] = _filled(value, lists)
    return arguments


def _abstract(value: Any, integer: Callable[[Any], Any], extent: Callable[[Any], Any] = lambda size: size) -> Any:
    if isinstance(value, torch.Tensor):
        return Abstract(tuple(map(extent, value.shape)), dtypes.numpy_dtype(dtypes.code_of(value.dtype)))
    if isinstance(value, tuple):
        return tuple(_abstract(each, integer, extent) for each in value)
    return integer(value) if isinstance(value, torch.SymInt) else value


def _declared(op: BuiltIn, arguments: dict[str, Any]) -> list[Abstract]:
    # `int` ties the graph to the value, which an axis needs and an operand does not.
    deciding = {name: _abstract(arguments[name], (lambda _: 1) if name in op.batched else int) for name in op.deciders}
    try:
        return op.results(deciding)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        op.check({name: _abstract(value, int, int) for name, value in arguments.items()})
        raise


def _new_ones(op: BuiltIn, arguments: dict[str, Any], results: Sequence[Any]) -> list[Any]:
    """The results for which the caller gave no array."""
    pairs = zip(op.receivers(arguments), results, strict=True)
    return [result for name, result in pairs if name is None or arguments[name] is None]


def _torch_dtype(op: BuiltIn, dtype: Any) -> Any:
    if (found := getattr(torch, dtype.name, None)) is None:
        raise ArgumentError(f"{op.name}: PyTorch has no dtype {dtype}")
    return found


def _define(op: BuiltIn) -> None:
    checked: set[Hashable] = set()

    def check(arguments: dict[str, Any], results: Sequence[Any]) -> None:
        """Compiled code would read a result of another shape or dtype without complaint."""
        declared = _declared(op, arguments)
        if [_abstract(each, int) for each in results] != declared:
            raise op.mismatch(declared, results)

    def run(inputs: list[Any], integers: list[int], reals: list[float], form: str, written: Any = ()) -> Any:
        arguments = _arguments(inputs, integers, reals, form, written)
        returned = op.function(**arguments)
        results = returned if op.gives_tuple else (returned,)
        if (key := (form, fingerprint(*inputs, *integers, *written))) not in checked:
            check(arguments, results)
            if len(checked) >= _CHECKS_KEPT:
                checked.clear()
            checked.add(key)
        new = _new_ones(op, arguments, results) if written else list(results)
        if inputs and new and new[0] is inputs[0]:  # an operator must not return its input
            new[0] = new[0].clone(memory_format=torch.contiguous_format)
        return _as_returned(new) if written else new

    def fake(inputs: list[Any], integers: list[Any], reals: list[Any], form: str, written: Any = ()) -> Any:
        arguments, like = _arguments(inputs, integers, reals, form, written), (inputs or written)[0]
        declared = _new_ones(op, arguments, _declared(op, arguments))
        new = [like.new_empty(shape, dtype=_torch_dtype(op, dtype)) for shape, dtype in declared]
        return _as_returned(new) if written else new

    name, refuse = f"kernelkit::{op.name}", refusing_gradients(op.name, "use .detach() or torch.no_grad()")
    operator = define(name, f"({_PARAMETERS}) -> Tensor[]", run, fake, refuse)
    torch.library.register_vmap(operator, partial(_one_by_one, operator))
    for count, returns in enumerate(_RETURNS if op.gives_tuple else _RETURNS[:1]):
        schema = f"({_PARAMETERS}, Tensor(a!)[] written) -> {returns}"
        torch.library.register_vmap(
            define(f"{name}.writing_{count}", schema, run, fake, refuse), partial(_refuse_vmap, op)
        )


def _one_by_one(operator: Any, info: Any, axes: Sequence[Any], inputs: list[Any], *rest: Any) -> tuple[Any, Any]:
    """For torch.vmap, whose own loop takes no lists."""
    if not info.batch_size:
        raise UnsupportedError(f"{operator.name()} cannot be mapped over an empty axis")
    calls = [
        operator([x if axis is None else x.select(axis, at) for x, axis in zip(inputs, axes[0], strict=True)], *rest)
        for at in range(info.batch_size)
    ]
    results = [torch.stack(each) for each in zip(*calls, strict=True)]
    return results, [0] * len(results)


def _refuse_vmap(op: BuiltIn, *_: object) -> None:
    raise UnsupportedError(f"{op.name} cannot write to its arguments under torch.vmap")


def _as_returned(new: list[Any]) -> Any:
    return tuple(new) if len(new) > 1 else new[0] if new else None


built_in.listeners.append(_define)
for _op in list(built_in.declared.values()):
    _define(_op)
