"""Lets go of the arrays of finished launches when no later launch comes along to do it."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from typing import Protocol

_PAUSE_SECONDS = 0.02


class _Collectable(Protocol):
    def collect(self) -> bool: ...


_busy: list[_Collectable] = []
_wake, _first_call = threading.Event(), threading.Lock()


def watch(queue: _Collectable) -> None:
    """Keeps a queue alive, and collects from it, until it has nothing pending."""
    _busy.append(queue)
    _wake.set()
    if _first_call.acquire(blocking=False):
        with suppress(RuntimeError):  # the interpreter is exiting, and frees everything itself
            threading.Thread(target=_serve, name="kernelkit collector", daemon=True).start()


def collect() -> None:
    for _ in range(len(_busy)):
        with suppress(IndexError):  # another thread is collecting too
            queue = _busy.pop(0)
            if queue.collect():
                _busy.append(queue)


def _serve() -> None:
    while _wake.wait():
        _wake.clear()
        while _busy:
            time.sleep(_PAUSE_SECONDS)
            collect()


def _after_fork() -> None:
    global _wake, _first_call
    _wake, _first_call = threading.Event(), threading.Lock()


os.register_at_fork(after_in_child=_after_fork)
