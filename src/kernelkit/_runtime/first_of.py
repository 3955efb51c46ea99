"""kk.first_of."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any

from kernelkit import _native
from kernelkit.errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from logging import Logger

_DEBUG, _INFO = 10, 20  # logging's, which is imported late


def _name(candidate: object) -> str:
    return getattr(candidate, "__name__", None) or repr(candidate)


def _run_first(
    callables: tuple[Callable[..., Any], ...], log: Logger, announced: set[int], /, *args: Any, **kwargs: Any
) -> Any:
    refusals = []
    for index, candidate in enumerate(callables):
        launches = _native.launch_count()
        try:
            result = candidate(*args, **kwargs)
        except UnsupportedError as error:
            # It has changed the arguments already, so the next one would start from other values.
            if _native.launch_count() != launches:
                raise
            refusals.append(f"{_name(candidate)}: {error}")
            continue
        level = _DEBUG if index in announced else _INFO
        announced.add(index)
        if log.isEnabledFor(level):
            log.log(level, "first_of ran %s%s", _name(candidate), "".join(f"; not {r}" for r in refusals))
        return result
    raise UnsupportedError("none of the alternatives can run here:" + "".join(f"\n  {r}" for r in refusals))


class _FirstOf(partial[Any]):
    """No closure, which `pickle` would refuse; a partial, so that the tuner sees the alternatives."""

    __name__ = "first_of"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return first_of, self.args[0]

    def __deepcopy__(self, memo: object) -> _FirstOf:
        return self

    def __repr__(self) -> str:
        return f"<kernelkit first_of {', '.join(map(_name, self.args[0]))}>"


def first_of(*callables: Callable[..., Any]) -> Callable[..., Any]:
    """A function that runs the first of `callables` that raises no `UnsupportedError` before launching."""
    if not callables or not all(map(callable, callables)):
        raise ArgumentError("first_of takes one or more kernels or functions")
    import logging

    return _FirstOf(_run_first, callables, logging.getLogger("kernelkit"), set())
