"""Defines a PyTorch operator whose body launches kernels."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kernelkit._native import current_streams, in_operator
from kernelkit._runtime import scope
from kernelkit.errors import ArgumentError, UnsupportedError

torch: Any = sys.modules["torch"]
_libraries: list[Any] = []  # an operator lives as long as its library

# (operator, dispatch keys, arguments, keywords) -> result, for a call that autograd has to record.
Recorder = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]


def _plain_keys() -> frozenset[int]:
    """The sets of dispatch keys under which there is nothing left to do but run the body."""
    key, found = torch._C.DispatchKey, set()
    for backend, autograd in ((key.CPU, key.AutogradCPU), (key.CUDA, key.AutogradCUDA)):
        found.add(torch._C.DispatchKeySet(backend).add(autograd).raw_repr())
    return frozenset(found)


def _tensors_in(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _tensors_in(value)
        elif isinstance(value, torch.Tensor):
            yield value


def below_autograd(operator: Any, keys: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *args, **kwargs)


def refusing_gradients(name: str, advice: str) -> Recorder:
    def refuse(*_: object) -> None:
        raise ArgumentError(f"{name} is forward-only, but one of its tensors requires a gradient; {advice}")

    return refuse


def _as_body(function: Callable[..., Any], schema: Any) -> Callable[..., Any]:
    parameters = enumerate(schema.arguments)
    written = [(at, each.name) for at, each in parameters if each.alias_info and each.alias_info.is_write]
    bump_versions = torch._C._increment_version

    def body(*args: Any, **kwargs: Any) -> Any:
        if current_streams.get():
            # PyTorch uses and frees the results at once, in the order of its own stream.
            scope.wait_for_stream()
            streams = current_streams.set(())
            try:
                return body(*args, **kwargs)
            finally:
                current_streams.reset(streams)
        for at, name in written:
            if (value := args[at] if at < len(args) else kwargs.get(name)) is not None:
                bump_versions([x for x in value if x is not None] if type(value) is list else [value])
        token = in_operator.set(True)
        try:
            result = function(*args, **kwargs)
        finally:
            in_operator.reset(token)
        if result is None and schema.returns:
            raise ArgumentError(
                f"{schema.name} returned nothing; return its result, or name what it writes in mutates="
            )
        return result

    return body


def define(name: str, schema: str, function: Callable[..., Any], fake: Callable[..., Any], record: Recorder) -> Any:
    """`name` is "library::operator", perhaps with ".overload". Gives PyTorch's object for that overload."""
    namespace, _, local = name.partition("::")
    base, _, overload = local.partition(".")
    library = torch.library.Library(namespace, "FRAGMENT")
    library.define(local + schema, tags=[torch.Tag.pt2_compliant_tag])
    _libraries.append(library)
    operator = getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")
    body, plain_keys = _as_body(function, operator._schema), _plain_keys()
    is_grad_enabled, any_requires_grad = torch.is_grad_enabled, torch._C._any_requires_grad
    forward_ad = torch.autograd.forward_ad

    def with_autograd(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Without this, the result would have no tangent, which means zero.
        if forward_ad._current_level >= 0 and any(
            forward_ad.unpack_dual(x).tangent is not None for x in _tensors_in([*args, *kwargs.values()])
        ):
            raise UnsupportedError(f"{name} has no forward-mode derivative")
        if is_grad_enabled() and any_requires_grad(*args, **kwargs):
            return record(operator, keys, args, kwargs)
        if keys.raw_repr() in plain_keys:  # a second trip through the dispatcher would double the cost
            return body(*args, **kwargs)
        return below_autograd(operator, keys, args, kwargs)

    library.impl(local, body, "CompositeExplicitAutograd")
    library.impl(local, with_autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(name, fake, lib=library)
    return operator
