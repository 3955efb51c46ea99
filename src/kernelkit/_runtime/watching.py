"""Hands this thread's or task's launches to a function, which decides whether they run, and its new arrays too."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from kernelkit import _native

if TYPE_CHECKING:
    from kernelkit._backends import base
    from kernelkit._runtime.devices import Device
    from kernelkit._runtime.kernel import Kernel
    from kernelkit._runtime.plan import Plan


class Launch(NamedTuple):
    name: str
    device: Device
    plan: Callable[[], Plan]  # compiles and loads, once; any thread may call it
    arguments: Sequence[object]
    geometry: dict[str, Any]
    queue: base.Queue | None
    lend: bool

    def run(self) -> None:
        self.plan().launch(self.arguments, self.geometry, self.queue, self.lend)


Watcher = Callable[[Launch], None]

current: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
announcer: ContextVar[Callable[[Kernel], None] | None] = ContextVar("announcer", default=None)
empty_array_watcher: ContextVar[Callable[[object], None] | None] = ContextVar("empty_array_watcher", default=None)


@contextmanager
def _diverted() -> Iterator[None]:
    _native.divert_launches(1)
    try:
        yield
    finally:
        _native.divert_launches(-1)


@contextmanager
def _set(watcher: Watcher | None, announce: Callable[[Kernel], None] | None) -> Iterator[None]:
    tokens = current.set(watcher), announcer.set(announce)
    try:
        yield
    finally:
        current.reset(tokens[0])
        announcer.reset(tokens[1])


@contextmanager
def watched_by(watcher: Watcher, announce: Callable[[Kernel], None] | None = None) -> Iterator[None]:
    """`announce` hears of each kernel that is called, before its source or its arguments can be refused."""
    with _set(watcher, announce), _diverted():
        yield


@contextmanager
def empty_arrays_given_to(watcher: Callable[[object], None]) -> Iterator[None]:
    """Each result of `kk.empty` is, before its caller gets it."""
    token = empty_array_watcher.set(watcher)
    try:
        with _diverted():
            yield
    finally:
        empty_array_watcher.reset(token)


def unwatched() -> AbstractContextManager[None]:
    return _set(None, None)
