"""kk.sanitize: the switch. What it turns on is imported by the first launch that needs it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kernelkit import _environment, _native

_requests: list[None] = []
_is_exempt = ContextVar("is_exempt", default=False)


def is_on() -> bool:
    return bool(_requests) and not _is_exempt.get()


def _turn_on() -> None:
    _native.divert_launches(1)
    _requests.append(None)


@contextmanager
def sanitize() -> Iterator[None]:
    """Runs the launches of all threads on the CPU, and raises a `KernelFault` for an overrun, a race or the like."""
    _turn_on()
    try:
        yield
    finally:
        _requests.pop()
        _native.divert_launches(-1)
        if not _requests and (staging := sys.modules.get(f"{__name__}.twins")):
            staging.release_memory()


@contextmanager
def exempt() -> Iterator[None]:
    """For the copies that the sanitizer itself makes on a GPU."""
    token = _is_exempt.set(True)
    try:
        yield
    finally:
        _is_exempt.reset(token)


if _environment.wants_sanitizer():
    _turn_on()
