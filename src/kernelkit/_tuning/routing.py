"""The table by which a repeated call finds its configuration; native/router.cpp reads it.

A call's mark is the fingerprint of its arguments, less the values that do not count. Calls with equal marks have equal
keys, and a mark is far quicker to make.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from kernelkit import _native
from kernelkit._runtime.comparing import fingerprint
from kernelkit._tuning.calls import Call, is_integer, is_leaf, kind_if_ignored, leaves_of
from kernelkit._tuning.identity import Binding

_MOST_ROUTES = 4096

# A configuration's values, or None if it has yet to be checked; and the dict that `valid` gets.
Step = tuple[tuple[Any, ...] | None, dict[str, Any]]
Route = tuple[Step, ...]  # the best first


def _mark_nested(stand_ins: dict[type, object], /, *args: Any, **kwargs: Any) -> Hashable:
    leaves = leaves_of((args, kwargs))
    return fingerprint(*[stand_ins.get(type(leaf), leaf) for _, leaf in leaves]), *[path for path, _ in leaves]


class Table(NamedTuple):
    function: Callable[..., Any]
    names: tuple[str, ...]  # of the space
    valid: Callable[..., Any] | None
    key: Callable[..., Any] | None
    stand_ins: dict[type, object]  # for the types whose values do not count
    mark_nested: Callable[..., Hashable] | None  # once a call has had containers among its arguments
    bindings: tuple[Binding, ...]  # the routes hold while these do
    routes: dict[Hashable, Route]

    def with_route(self, call: Call, route: Route) -> Table:
        for _, leaf in call.leaves:
            if self.key and is_integer(leaf):
                self.stand_ins.setdefault(type(leaf), 0)
            elif kind := kind_if_ignored(leaf):
                self.stand_ins.setdefault(type(leaf), 0.0 if kind == "float" else f"\0{kind}")
        table = self if len(self.routes) < _MOST_ROUTES else self._replace(routes={})
        if not (self.mark_nested or all(map(is_leaf, (*call.args, *call.kwargs.values())))):
            table = self._replace(mark_nested=partial(_mark_nested, self.stand_ins), routes={})
        with suppress(TypeError):  # `key` gives something that cannot be hashed
            table.routes[_native.route_mark(table, *call.args, **call.kwargs)] = route
        return table
