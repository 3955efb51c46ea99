"""The ways into an operator's function. They are generated, since `*args` and loops would cost microseconds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from kernelkit._native import current_streams, in_operator
from kernelkit._tracing.torch_state import is_recording, torch
from kernelkit.errors import ArgumentError, UnsupportedError

# (function, arguments, keywords) -> result, for a call that autograd has to record.
Recorder = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]


class Entries(NamedTuple):
    body: Callable[..., Any]  # for the dispatcher, on any device
    with_autograd: Callable[..., Any]  # for the dispatcher, before that
    direct: Callable[..., Any] | None  # in front of the dispatcher, which it skips where that has nothing to do


_SOURCE = """
def _body({parameters}):
    if _current_streams.get():
        return _outside_our_streams(_body, {arguments})
    {bump_versions}
    _token = _in_operator.set(True)
    try:
        _result = _function({arguments})
    finally:
        _in_operator.reset(_token)
    if _result is None and _has_results:
        raise _ArgumentError(_name + " returned nothing; return its result, or name what it writes in mutates=")
    return _result

def _with_autograd(_keys, {parameters}):
    # A result without a tangent would mean a derivative of zero.
    if _forward_ad._current_level >= 0 and _has_tangent([*{args}, *{kwargs}.values()]):
        raise _UnsupportedError(_name + " has no forward-mode derivative")
    # A second trip through the dispatcher would double the cost.
    _rest = _body if _keys.raw_repr() in _plain_keys else _partial(_below_autograd, _operator, _keys)
    if ({needs_gradient}) and _is_grad_enabled():
        return _record(_rest, {args}, {kwargs})
    return _rest({arguments})

def _direct({parameters}):
    if _is_watched() or not ({is_plain}):
        return _dispatch({arguments})
    if ({needs_gradient}) and _is_grad_enabled():
        return _record(_body, {args}, {kwargs})
    return _body({arguments})
"""

# By a parameter's type: whether the dispatcher would hand this value on as it is.
_PLAIN_TENSOR = "_type({0}) in _tensor_types and not ({0}.is_neg() or {0}.is_conj())"
_IS_PLAIN = {
    "Tensor": _PLAIN_TENSOR,
    "Optional[Tensor]": f"({{0}} is None or {_PLAIN_TENSOR})",
    **{kind: f"_type({{0}}) is _{kind}" for kind in ("bool", "int", "float", "str")},
}


def _watching() -> Callable[[], object]:
    """Whether anything wants to see or change this thread's operators."""
    native, forward_ad, profiler = torch._C, torch.autograd.forward_ad, torch.autograd.profiler
    in_function_mode, in_autocast = native._is_torch_function_mode_enabled, native._is_any_autocast_enabled
    return lambda: (
        is_recording()
        or in_function_mode()
        or in_autocast()
        or forward_ad._current_level >= 0
        or profiler._is_profiler_enabled
    )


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


def _below_autograd(operator: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *args, **kwargs)


def _has_tangent(values: Sequence[Any]) -> bool:
    return any(torch.autograd.forward_ad.unpack_dual(x).tangent is not None for x in _tensors_in(values))


def _outside_our_streams(body: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch uses and frees the results at once, in the order of its own stream."""
    if not (queue := current_streams.get()[-1]._queue).capturing:
        queue.synchronize()
    streams = current_streams.set(())
    try:
        return body(*args, **kwargs)
    finally:
        current_streams.reset(streams)


_NAMES = {
    "_ArgumentError": ArgumentError,
    "_UnsupportedError": UnsupportedError,
    "_any_requires_grad": torch._C._any_requires_grad,
    "_below_autograd": _below_autograd,
    "_bump_versions": torch._C._increment_version,
    "_current_streams": current_streams,
    "_forward_ad": torch.autograd.forward_ad,
    "_has_tangent": _has_tangent,
    "_in_operator": in_operator,
    "_is_grad_enabled": torch.is_grad_enabled,
    "_is_watched": _watching(),
    "_outside_our_streams": _outside_our_streams,
    "_partial": partial,
    "_plain_keys": _plain_keys(),
    "_tensor_types": (torch.Tensor, torch.nn.Parameter),
    "_tensors_in": _tensors_in,
    **{f"_{kind.__name__}": kind for kind in (type, bool, int, float, str)},  # a parameter may have such a name
}


def _source(parameters: Sequence[Any]) -> str:
    positional = [each for each in parameters if not each.kwarg_only]
    keywords = [each for each in parameters if each.kwarg_only]

    def declared(each: Any) -> str:
        """The dispatcher leaves out arguments that equal their defaults."""
        return f"{each.name}=_defaults[{each.name!r}]" if each.has_default_value() else str(each.name)

    def needs_gradient(each: Any) -> str:
        return f"{each.name}.requires_grad" if str(each.type) == "Tensor" else f"_any_requires_grad({each.name})"

    def is_plain(each: Any) -> str:
        return _IS_PLAIN.get(str(each.type), "False").format(each.name)

    tensors = [each for each in parameters if "Tensor" in str(each.type)]
    written = [
        each.name if str(each.type) == "Tensor" else f"*_tensors_in([{each.name}])"
        for each in tensors
        if each.alias_info and each.alias_info.is_write
    ]
    # One tensor can speak for all, since a launch refuses a mixture.
    has_data = next((f"not {each.name}.is_meta" for each in tensors if str(each.type) == "Tensor"), "False")
    return _SOURCE.format(
        parameters=", ".join([*map(declared, positional), *["*"] * bool(keywords), *map(declared, keywords)]),
        arguments=", ".join([*(each.name for each in positional), *(f"{each.name}={each.name}" for each in keywords)]),
        args="(" + "".join(f"{each.name}, " for each in positional) + ")",
        kwargs="{" + ", ".join(f"{each.name!r}: {each.name}" for each in keywords) + "}",
        needs_gradient=" or ".join(map(needs_gradient, tensors)) or "False",
        bump_versions=f"_bump_versions([{', '.join(written)}])" if written else "",
        is_plain=" and ".join([*map(is_plain, parameters), has_data]),
    )


def entries_of(operator: Any, function: Callable[..., Any], defaults: Mapping[str, Any], record: Recorder) -> Entries:
    schema = operator._schema
    names: dict[str, Any] = {**_NAMES, "_operator": operator, "_dispatch": operator._op, "_name": schema.name}
    names |= {"_function": function, "_record": record, "_has_results": bool(schema.returns), "_defaults": defaults}
    exec(compile(_source(schema.arguments), f"<operator {schema.name}>", "exec"), names)
    names["_direct"].__qualname__ = schema.name  # for Python's own complaints about arguments
    may_be_plain = all(str(each.type) in _IS_PLAIN for each in schema.arguments)
    return Entries(names["_body"], names["_with_autograd"], names["_direct"] if may_be_plain else None)
