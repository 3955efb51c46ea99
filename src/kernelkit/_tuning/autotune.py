"""kk.autotune, and the functions that it makes."""

from __future__ import annotations

import functools
import inspect
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from types import MethodType
from typing import Any, NamedTuple

from kernelkit import _native
from kernelkit._comparison.differences import read_tolerance
from kernelkit._runtime import watching
from kernelkit._tuning import sanitizing, untimed
from kernelkit._tuning.calls import Call, Key, key_of
from kernelkit._tuning.candidate import Abandoned, DeviceLost
from kernelkit._tuning.choosing import Choice, Knowledge
from kernelkit._tuning.identity import Identity
from kernelkit._tuning.report import Report
from kernelkit._tuning.results import Result
from kernelkit._tuning.routing import Step, Table
from kernelkit._tuning.settings import Settings
from kernelkit._tuning.space import Space
from kernelkit._tuning.store import Slot
from kernelkit._tuning.trials import Trials
from kernelkit.errors import ArgumentError, TuneError


class Decision(NamedTuple):
    result: Result
    best: int
    from_cache: bool
    passed_over: dict[int, str]


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None)


class Tuned(_native.Router):
    """Call it as the function, less the parameters of the space. Get one from `kk.autotune`."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        if not callable(function):
            raise ArgumentError(f"autotune decorates a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._settings, self._signature = function, settings, _signature_of(function)
        self._name = getattr(function, "__name__", type(function).__name__)
        self._full_name = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', self._name)}"
        try:
            self._signature.bind_partial(**settings.space.config(0))
        except TypeError as error:
            raise ArgumentError(f"autotune: {self._name} must take the space's names as keywords: {error}") from None
        self._table = Table(function, tuple(settings.space.values), settings.valid, settings.key, {}, None, (), {})
        self._identity: Identity | None = None  # not before the first call, by when the names that it uses exist
        self._known: dict[tuple[str, str], Knowledge] = {}  # by device and arguments
        self._locks: dict[int, threading.RLock] = {}  # by process, since a fork may inherit one that is held
        self._deciding: set[tuple[int, str, str]] = set()

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Every call that the table has no route for."""
        best = self._decide(args, kwargs, afresh=False).best
        return self._function(*args, **kwargs, **self._settings.space.config(best))

    def tune(self, /, *args: Any, **kwargs: Any) -> Report:
        """Tunes for these arguments, unless a result is stored. It leaves them as they are."""
        result, *choice = self._decide(args, kwargs, afresh=True)
        return Report(result, self._settings.space, *choice)  # type: ignore[arg-type]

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

    def _decide(self, args: tuple[Any, ...], kwargs: dict[str, Any], afresh: bool) -> Decision:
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

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str:
        """By its name, as a function is pickled. That also makes it its own copy."""
        return str(getattr(self, "__qualname__", self._name))

    def __repr__(self) -> str:
        return f"<kernelkit tuned function {self._name}, of {self._settings.space.size:,} configurations>"


class _Method(functools.partial[Any]):
    @property
    def tune(self) -> Callable[..., Report]:
        return MethodType(self.func.tune, self.args[0])  # type: ignore[attr-defined]


def autotune(
    space: Mapping[str, Iterable[Any]],
    *,
    reference: Callable[..., Any] | None = None,
    valid: Callable[..., Any] | None = None,
    key: Callable[..., Any] | None = None,
    buckets: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    max_trials: int | None = None,
    max_seconds: float | None = None,
) -> Callable[[Callable[..., Any]], Tuned]:
    """Decorates a function, so that it runs with the fastest configuration of `space` that gives the right result."""
    tolerance = read_tolerance("autotune", rtol=rtol, atol=atol)
    settings = Settings(Space(space), reference, valid, key, buckets, tolerance, max_trials, max_seconds)
    return lambda function: Tuned(function, settings)
