"""All that a tuned function does for a call that it has no route for."""

from __future__ import annotations

import inspect
import os
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple, Protocol

from kernelkit._runtime import sanitizing, watching
from kernelkit._tuning import untimed
from kernelkit._tuning.calls import Call, Key, key_of
from kernelkit._tuning.candidate import Abandoned, DeviceLost
from kernelkit._tuning.choosing import Choice, Knowledge
from kernelkit._tuning.identity import Identity
from kernelkit._tuning.results import Result
from kernelkit._tuning.routing import Step, Table
from kernelkit._tuning.settings import Settings
from kernelkit._tuning.store import Slot
from kernelkit._tuning.trials import Trials
from kernelkit.errors import ArgumentError, TuneError


class Decision(NamedTuple):
    result: Result
    best: int
    from_cache: bool
    passed_over: dict[int, str]  # why configurations that rank above the best do not suit the call


class Router(Protocol):
    _table: Any


class Decider:
    def __init__(
        self, router: Router, function: Callable[..., Any], name: str, signature: inspect.Signature, settings: Settings
    ) -> None:
        self._router, self._function, self._name = router, function, name
        self._signature, self._settings = signature, settings
        self._full_name = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', name)}"
        self._table = Table(function, tuple(settings.space.values), settings.valid, settings.key, {}, None, (), {})
        self._identity: Identity | None = None
        self._known: dict[tuple[str, str], Knowledge] = {}  # by device and arguments
        self._locks: dict[int, threading.RLock] = {}  # by process, since a fork may inherit one that is held
        self._deciding: set[tuple[int, str, str]] = set()

    def _read_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        if given := sorted(kwargs.keys() & self._settings.space.values.keys()):
            raise ArgumentError(f"{self._name}: {given[0]} is tuned, so a call cannot give it")
        try:
            self._signature.bind(*args, **kwargs, **self._settings.space.config(0))
        except TypeError as error:
            raise ArgumentError(f"{self._name}: {error}") from None
        return Call(self._name, self._signature, args, kwargs)

    def _current_identity(self, afresh: bool) -> Identity:
        earlier = self._identity
        is_current = earlier is not None and earlier.is_current()
        if earlier and is_current and not afresh:
            return earlier
        identity = Identity(self._function, self._settings)
        if not (earlier and is_current and (earlier.portable, earlier.local) == (identity.portable, identity.local)):
            self._table, self._known = self._table._replace(routes={}), {}
        self._identity, self._table = identity, self._table._replace(bindings=tuple(identity.bindings))
        return identity

    def decide(self, args: tuple[Any, ...], kwargs: dict[str, Any], afresh: bool) -> Decision:
        call = self._read_call(args, kwargs)
        key = key_of(call, self._settings)
        ticket = threading.get_ident(), key.device, key.arguments
        if ticket in self._deciding:
            raise TuneError(f"{self._name} calls itself with the key that is being tuned")
        trials = Trials(self._function, self._settings, call)
        # Another tuned function may be watching this one's launches, but its trials are not that one's concern.
        with self._locks.setdefault(os.getpid(), threading.RLock()), watching.unwatched(), closing(trials):
            try:
                self._deciding.add(ticket)
                identity = self._current_identity(afresh)
                if sanitizing.is_on():
                    return self._decide_untimed(identity, key, trials)
                return self._decide_and_route(identity, key, trials, afresh)
            except Abandoned as error:
                cause = error.fault if isinstance(error, DeviceLost) else error.__cause__
                raise TuneError(f"{self._name}: {error}") from cause
            finally:
                self._deciding.discard(ticket)
                self._router._table = self._table

    def _decide_untimed(self, identity: Identity, key: Key, trials: Trials) -> Decision:
        stored = Slot(self._full_name, identity.portable, key.device, key.arguments).load()
        result, best = untimed.first_right(trials, stored, Result(self._full_name, identity.portable, *key))
        return Decision(result, best, False, {})

    def _decide_and_route(self, identity: Identity, key: Key, trials: Trials, afresh: bool) -> Decision:
        known = self._known.setdefault((key.device, key.arguments), Knowledge())
        choice, earlier = Choice(self._full_name, identity, key, known, trials), known.verdicts
        try:
            result, best = choice.make(afresh)
        finally:
            if earlier and known.verdicts is not earlier:  # the result has lapsed
                self._table = self._table._replace(routes={})
        verdicts, route = choice.verdicts, list[Step]()
        passed_over = dict.fromkeys(result.ranking[: result.ranking.index(best)], "it is not valid for this call")
        for index in result.ranking:
            if objection := verdicts.get(index):
                passed_over[index] = f"for this call, {objection.status}: {objection.reason}"
            elif not route or self._settings.valid:
                config = self._settings.space.config(index)
                route.append((tuple(config.values()) if index in verdicts else None, config))
        self._table = self._table.with_route(trials.call, tuple(route))
        return Decision(result, best, not choice.has_tuned, passed_over)
