"""The decorator that makes a built-in op traceable."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, TypeVar, cast

from kernelkit._tracing import built_in, detection
from kernelkit._tracing.built_in import BuiltIn, Names
from kernelkit.errors import ArgumentError, Error, UnsupportedError

Function = TypeVar("Function", bound=Callable[..., Any])

# Generated for each op, since `*args, **kwargs` would double its cost, and all ops would share torch.compile's limit on
# recompiles. An op refuses a tracer before it writes anything, so only a call that has failed is searched for one.
_WRAPPER = """
def {name}({parameters}):
    if not (
        _detection.has_torch()
        and (
            _detection.compiler.is_dynamo_compiling()
            or _detection.torch_is_recording()
            or _detection.forward_ad._current_level >= 0
        )
    ):
        try:
            return _function({values})
        except Exception as _error:
            if not _detection.has_tracer(({values},)):
                _reword(_error, {name!r}, {{{by_name}}})
                raise
    return _trace(_subject, {{{by_name}}})
"""


def _reword(error: Exception, op: str, arguments: dict[str, Any]) -> None:
    """Some refusals come from the launch, which knows only the names in the kernel."""
    if not isinstance(error, ArgumentError) or (message := str(error)).startswith(f"{op}: "):
        return
    needing = [name for name, value in arguments.items() if getattr(value, "requires_grad", False)]
    if needing and "requires_grad" in message:
        message = f"{needing[0]} has requires_grad, and the op has no gradient; use .detach() or torch.no_grad()"
    error.args = (f"{op}: {message}",)


def _trace(op: BuiltIn, arguments: dict[str, Any]) -> Any:
    # torch.compile reads this function and does not run it, but it does run imports. That one defines the operators.
    if detection.is_compiling() or not detection.has_jax_tracer(arguments.values()):
        from kernelkit._tracing.torch_calls import call
    else:
        from kernelkit._tracing.jax_built_ins import call
    return call(op, arguments)


def _run_untraced(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    if detection.is_compiling():
        return detection.compiler.disable(function)(**arguments)
    try:
        return function(**arguments)
    except Error:
        if not detection.has_tracer(tuple(arguments.values())):
            raise
    raise UnsupportedError(f"{function.__name__} gives a Python value, so it cannot be traced")


def _all_positional(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, but quicker to call: Python matches keywords one by one."""
    code = function.__code__.replace(co_argcount=len(built_in.parameters_of(function)), co_kwonlyargcount=0)
    return FunctionType(code, function.__globals__, closure=function.__closure__)


def _wrap(function: Function, trace: Callable[[Any, dict[str, Any]], Any], subject: object) -> Function:
    names, count = built_in.parameters_of(function), function.__code__.co_argcount
    positional, keywords = names[:count], names[count:]
    source = _WRAPPER.format(
        name=function.__name__,
        parameters=", ".join([*positional, *["*"] * bool(keywords), *keywords]),
        values=", ".join(names),
        by_name=", ".join(f"{name!r}: {name}" for name in names),
    )
    scope: dict[str, Any] = {"_detection": detection, "_trace": trace}
    scope["_reword"] = _reword
    scope |= {"_subject": subject, "_function": _all_positional(function)}
    exec(compile(source, f"<traceable {function.__name__}>", "exec"), scope)
    wrapper = scope[function.__name__]
    wrapper.__defaults__, wrapper.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return cast(Function, functools.update_wrapper(wrapper, function))


def traceable(
    results: Callable[..., Any],
    *,
    batched: Sequence[str] = (),
    receivers: Names | None = None,
    by_sequence: Names | None = None,
    keeps_c_order: bool = False,
) -> Callable[[Function], Function]:
    """For an op with named parameters, whose result is a new array or `out`.

    `results` gives that array's `(shape, dtype)`. It gets those of the op's arguments that it names, with an `Abstract`
    for each array. Extents may be PyTorch's symbols: it may compute with them and compare them, but not hash them or
    call `int`. It need not check anything, since the op's own checks word the errors.

    `batched` names the operands that can all take one more leading axis, which the result then has too. `jax.vmap`
    needs only one call for those, and else loops. A number in such a place must not decide a shape by its value.

    An op that returns a tuple has `receivers`. From the arguments by name, that gives for each result the parameter
    which takes an array for it, or None. `results` then gives a list. `by_sequence` likewise gives the parameters whose
    first axis, like every result's, counts independent sequences; `jax.vmap` merges its own axis with that one.

    `keeps_c_order` says that without `out`, a first argument in C order is itself the result.
    """

    def decorate(function: Function) -> Function:
        op = BuiltIn(function, results, batched, receivers, by_sequence, keeps_c_order)
        built_in.declare(op)
        return _wrap(function, _trace, op)

    return decorate


def needs_values(function: Function) -> Function:
    """For an op that gives a Python value. It breaks torch.compile's graph, and refuses tracers."""
    return _wrap(function, _run_untraced, function)
