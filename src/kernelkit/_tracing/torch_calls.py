"""Turns a call of a built-in op into one of its PyTorch operator. torch.compile reads this code, so it is plain.

Every operator has the same parameters, whatever the op's are: lists of tensors and numbers, which PyTorch can make
symbolic, and the `form`. That is a Python literal of the arguments by name, in which `["inputs", 0]` stands for an
item of such a list.
"""

from __future__ import annotations

from typing import Any

from kernelkit._tracing import torch_built_ins  # noqa: F401  (defines the operators)
from kernelkit._tracing.built_in import BuiltIn
from kernelkit._tracing.torch_state import torch
from kernelkit.errors import ArgumentError, UnsupportedError


def _place_of(tensor: Any, tensors: list[Any]) -> int:
    for at, other in enumerate(tensors):
        if other is tensor:
            return at
    return -1


def _item(lists: dict[str, list[Any]], name: str, value: Any) -> str:
    lists[name].append(value)
    return f"['{name}', {len(lists[name]) - 1}]"


def _literal(value: Any, lists: dict[str, list[Any]]) -> str | None:
    """None for what a graph cannot hold."""
    if isinstance(value, torch.Tensor):
        # A tensor that is read and written must be passed once, or the compiler would take the two for copies.
        at = _place_of(value, lists["written"])
        return _item(lists, "inputs", value) if at < 0 else f"['written', {at}]"
    if value is None or isinstance(value, (bool, str)):
        return repr(value)
    if isinstance(value, (int, torch.SymInt)):
        return _item(lists, "integers", value)
    if isinstance(value, (float, torch.SymFloat)):
        return _item(lists, "reals", value)
    if isinstance(value, torch.dtype):
        return repr(str(value)[len("torch.") :])
    if isinstance(value, (tuple, list)):
        items = [_literal(each, lists) for each in value]
        return None if None in items else "(" + "".join([f"{each}, " for each in items]) + ")"
    return _numpy_literal(value, lists)


def _numpy_literal(value: Any, lists: dict[str, list[Any]]) -> str | None:
    import numpy

    if isinstance(value, numpy.ndarray):
        return None
    if isinstance(value, numpy.dtype) or (isinstance(value, type) and issubclass(value, numpy.generic)):
        return repr(numpy.dtype(value).name)
    if isinstance(value, numpy.generic) and "float" in value.dtype.name:
        return _literal(float(value), lists)
    if isinstance(value, numpy.generic) and value.dtype.kind in "biu":
        return _literal(value.item(), lists)
    return None


def call(op: BuiltIn, arguments: dict[str, Any]) -> Any:
    tensors = [value for value in arguments.values() if isinstance(value, torch.Tensor)]
    if not tensors:
        function = torch.compiler.disable(op.function) if torch.compiler.is_dynamo_compiling() else op.function
        return function(**arguments)
    if torch.jit.is_tracing():
        raise UnsupportedError(f"{op.name} cannot be recorded by torch.jit.trace; use torch.export")
    given = [None if name is None else arguments[name] for name in op.receivers(arguments)]
    if op.keeps_c_order and given[0] is None and tensors[0].is_contiguous():
        return tensors[0]
    written: list[Any] = []
    for array in given:
        if isinstance(array, torch.Tensor) and _place_of(array, written) < 0:
            written.append(array)
    lists: dict[str, list[Any]] = {"inputs": [], "integers": [], "reals": [], "written": written}
    form = ""
    for name, value in arguments.items():
        literal = _literal(value, lists)
        if literal is None:
            raise ArgumentError(f"{op.name}: while PyTorch traces, {name} must be a tensor or a plain value")
        form += f"'{name}': {literal}, "
    packet = getattr(torch.ops.kernelkit, op.name)
    passed = (lists["inputs"], lists["integers"], lists["reals"], "{" + form + "}")
    if written:
        count = len([array for array in given if array is None])
        made = getattr(packet, f"writing_{count}")(*passed, written)
        new = [] if count == 0 else [made] if count == 1 else list(made)
    else:
        new = list(packet.default(*passed))
    results = [new.pop(0) if array is None else array for array in given]
    return tuple(results) if op.gives_tuple else results[0]
