"""Pickles of tuned functions, which travel as plain functions do.

`pickle` sends a function by its name. The cloudpickle of Dask and Ray sends one of a script or a notebook by value.
A `__reduce__` cannot tell which of them is asking, so it hands over plain functions that stand in for the tuned one.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from kernelkit._runtime.pickling import check_version
from kernelkit._tuning.autotune import Tuned
from kernelkit._version import __version__

_FIRST_WITH_DOTTED_NAMES = 4


class _StaysBehind:
    def __init__(self, tuned: Tuned | None = None) -> None:
        self.tuned = tuned

    def __reduce__(self) -> tuple[object, ...]:
        return _StaysBehind, ()


class StandIns:
    """By name, `locate` leads to the other side's own tuned function. By value it does not, and `carry` has the parts.

    They are two, because the function may refer to its tuned self, which must then exist before its parts are loaded.
    """

    def __init__(self, tuned: Tuned) -> None:
        here, parts = _StaysBehind(tuned), (tuned._function, tuned._settings)
        self.locate, self.carry = lambda: here.tuned, lambda: parts
        for name, function in vars(self).items():
            function.__module__, function.__qualname__ = tuned.__module__, f"{_name_of(tuned)}._stand_ins.{name}"


def _name_of(tuned: Tuned) -> str:
    return getattr(tuned, "__qualname__", tuned._name)


def _is_found_by_name(tuned: Tuned) -> bool:
    module: object = sys.modules.get(tuned.__module__)
    return functools.reduce(lambda owner, name: getattr(owner, name, None), _name_of(tuned).split("."), module) is tuned


def reduce(tuned: Tuned, protocol: int) -> str | tuple[object, ...]:
    if not _is_found_by_name(tuned):
        state = functools.partial(tuple, (tuned._function, tuned._settings))
        return load, (__version__, None), state, None, None, fill
    if protocol < _FIRST_WITH_DOTTED_NAMES:
        return _name_of(tuned)
    return load, (__version__, tuned._stand_ins.locate), tuned._stand_ins.carry, None, None, fill


def load(version: str, locate: Callable[[], Tuned | None] | None) -> Tuned:
    if locate and (found := locate()):
        return found
    check_version(version)
    return Tuned.__new__(Tuned)


def fill(tuned: Tuned, carry: Callable[[], Any]) -> None:
    if not vars(tuned):
        Tuned.__init__(tuned, *carry())
