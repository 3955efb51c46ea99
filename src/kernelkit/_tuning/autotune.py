"""kk.autotune. The work is imported at the first call, so that a library which only defines kernels starts quickly."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from types import MethodType
from typing import TYPE_CHECKING, Any, SupportsIndex

from kernelkit import _native
from kernelkit._comparison.tolerance import read_tolerance
from kernelkit._tuning.settings import Settings
from kernelkit._tuning.space import Space
from kernelkit.errors import ArgumentError

if TYPE_CHECKING:
    from kernelkit._tuning.deciding import Decider, Decision
    from kernelkit._tuning.pickling import StandIns
    from kernelkit._tuning.report import Report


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
        try:
            self._signature.bind_partial(**settings.space.config(0))
        except TypeError as error:
            raise ArgumentError(f"autotune: {self._name} must take the space's names as keywords: {error}") from None
        self._table: Any = ()  # of routes, for the native call
        self._deciders: list[Decider] = []

    def _decide(self, args: tuple[Any, ...], kwargs: dict[str, Any], afresh: bool) -> Decision:
        if not self._deciders:
            from kernelkit._tuning.deciding import Decider

            # Of those that racing threads append, all use the first.
            self._deciders.append(Decider(self, self._function, self._name, self._signature, self._settings))
        return self._deciders[0].decide(args, kwargs, afresh)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Every call that the table has no route for."""
        best = self._decide(args, kwargs, afresh=False).best
        return self._function(*args, **kwargs, **self._settings.space.config(best))

    def tune(self, /, *args: Any, **kwargs: Any) -> Report:
        """Tunes for these arguments, unless a result is stored. It leaves them as they are."""
        from kernelkit._tuning.report import Report

        return Report(self._decide(args, kwargs, afresh=True), self._settings.space)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    @functools.cached_property
    def _stand_ins(self) -> StandIns:
        from kernelkit._tuning.pickling import StandIns

        return StandIns(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        from kernelkit._tuning.pickling import reduce

        return reduce(self, int(protocol))

    def __copy__(self) -> Tuned:
        return self

    def __deepcopy__(self, memo: object) -> Tuned:
        return self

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
