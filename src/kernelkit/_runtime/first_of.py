"""kk.first_of."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kernelkit import _native
from kernelkit.errors import ArgumentError, UnsupportedError


def _name(candidate: object) -> str:
    return getattr(candidate, "__name__", None) or repr(candidate)


def first_of(*callables: Callable[..., Any]) -> Callable[..., Any]:
    """A function that runs the first of `callables` that raises no `UnsupportedError` before launching."""
    if not callables or not all(map(callable, callables)):
        raise ArgumentError("first_of takes one or more kernels or functions")
    import logging

    log = logging.getLogger("kernelkit")
    announced: set[int] = set()

    def run_first(*args: Any, **kwargs: Any) -> Any:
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
            level = logging.DEBUG if index in announced else logging.INFO
            announced.add(index)
            if log.isEnabledFor(level):
                log.log(level, "first_of ran %s%s", _name(candidate), "".join(f"; not {r}" for r in refusals))
            return result
        raise UnsupportedError("none of the alternatives can run here:" + "".join(f"\n  {r}" for r in refusals))

    return run_first
