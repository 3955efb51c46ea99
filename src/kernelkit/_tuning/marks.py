"""Quick marks of a call's arguments. Calls with equal marks have equal keys, so a repeated call never builds one."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from kernelkit._runtime.comparing import fingerprint
from kernelkit._tuning.calls import Call, is_integer, is_leaf, kind_if_ignored, leaves_of


class Marker:
    """`mark(*args, **kwargs)` is the cheapest of three ways that suits all the calls so far."""

    def __init__(self, key: Callable[..., Any] | None) -> None:
        self._key = key
        self._stand_ins: dict[type, object] = {}  # for the types whose values do not count
        self._is_nested = False
        self.mark: Callable[..., Hashable] = fingerprint

    def learn(self, call: Call) -> None:
        for _, leaf in call.leaves:
            if self._key and is_integer(leaf):
                self._stand_ins[type(leaf)] = 0
            elif kind := kind_if_ignored(leaf):
                self._stand_ins[type(leaf)] = 0.0 if kind == "float" else f"\0{kind}"
        self._is_nested |= not all(map(is_leaf, (*call.args, *call.kwargs.values())))
        if self._is_nested:
            self.mark = self._of_nested
        elif self._stand_ins or call.kwargs or self._key:
            self.mark = self._of_flat

    def _of_flat(self, /, *args: Any, **kwargs: Any) -> Hashable:
        stand_in = self._stand_ins.get
        mark = fingerprint(*[stand_in(type(value), value) for value in ((*args, *kwargs.values()) if kwargs else args)])
        if self._key:
            return mark, self._key(*args, **kwargs), *kwargs
        return (mark, None, *kwargs) if kwargs else mark

    def _of_nested(self, /, *args: Any, **kwargs: Any) -> Hashable:
        leaves = leaves_of((args, kwargs))
        mark = fingerprint(*[self._stand_ins.get(type(leaf), leaf) for _, leaf in leaves])
        return mark, self._key and self._key(*args, **kwargs), tuple(path for path, _ in leaves)
