"""What a built-in op declares so that it can be traced, and the results that follow from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from kernelkit._runtime import dtypes, watching
from kernelkit._runtime.lazy_numpy import np
from kernelkit.errors import ArgumentError, Error

_TAKES_STARS = 0x04 | 0x08  # CO_VARARGS and CO_VARKEYWORDS

Arguments = Mapping[str, Any]
Names = Callable[[Arguments], tuple[str | None, ...]]


class Abstract(NamedTuple):
    """An array without values. Under PyTorch its extents may be symbolic."""

    shape: tuple[Any, ...]
    dtype: Any  # NumPy's


class _Accepted(Exception):
    """The op has checked its arguments, and is about to launch."""


def _stop(_: object) -> NoReturn:
    raise _Accepted


def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    code = function.__code__
    if code.co_flags & _TAKES_STARS:
        raise TypeError(f"{function.__name__} must name each of its parameters")
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _out(_: Arguments) -> tuple[str]:
    return ("out",)


class BuiltIn:
    """`traceable` describes the fields."""

    def __init__(
        self,
        function: Callable[..., Any],
        results: Callable[..., Any],
        batched: Sequence[str],
        receivers: Names | None,
        by_sequence: Names | None,
        keeps_c_order: bool,
    ) -> None:
        self.name, self.function, self._results = function.__name__, function, results
        self.batched, self.by_sequence, self.keeps_c_order = tuple(batched), by_sequence, keeps_c_order
        self.gives_tuple, self.receivers = receivers is not None, receivers or _out
        self.deciders = parameters_of(results)
        if unknown := {*self.deciders, *batched, "out"} - {*parameters_of(function)}:
            raise TypeError(f"{self.name} has no parameter {', '.join(sorted(unknown))}")

    def results(self, arguments: Arguments) -> list[Abstract]:
        """Of a call whose arrays are `Abstract`. Where the arguments are bad, this may raise anything."""
        declared = self._results(**{name: arguments[name] for name in self.deciders})
        pairs = declared if self.gives_tuple else [declared]
        return [Abstract(tuple(shape), dtypes.numpy_dtype(dtypes.code_of(dtype))) for shape, dtype in pairs]

    def check(self, arguments: Arguments) -> None:
        """Raises the op's own ArgumentError for a call whose arrays are `Abstract`, with plain extents.

        The op runs up to its first launch, on host memory that is never touched and so costs nothing.
        """
        try:
            stand_ins = {name: np.empty(*x) if isinstance(x, Abstract) else x for name, x in arguments.items()}
            with watching.watched_by(_stop, _stop):
                self.function(**stand_ins)
        except ArgumentError:
            raise
        except (_Accepted, MemoryError, Error):  # the device itself will tell what it cannot do
            return

    def mismatch(self, declared: Sequence[Abstract], got: Sequence[Any]) -> Error:
        wanted, made = ([f"{x.dtype}{list(x.shape)}" for x in arrays] for arrays in (declared, got))
        return Error(f"{self.name} was traced as giving {wanted}, but gives {made}; this is a bug in kernelkit")


# By name. A listener hears of each one that is added later.
declared: dict[str, BuiltIn] = {}
listeners: list[Callable[[BuiltIn], None]] = []


def declare(op: BuiltIn) -> None:
    declared[op.name] = op
    for listener in listeners:
        listener(op)
