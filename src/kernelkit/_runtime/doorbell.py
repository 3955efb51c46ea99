"""Resolves an event loop's futures from another thread, with fewer system calls than `call_soon_threadsafe`."""

from __future__ import annotations

import os
import weakref
from collections import deque
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio

# A loop keeps its doorbell alive until it is closed, and a waiting future keeps both.
_by_loop: weakref.WeakValueDictionary[int, Doorbell] = weakref.WeakValueDictionary()


class Doorbell:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._ready: deque[asyncio.Future[None]] = deque()
        self._heard, self._rung = os.pipe()
        for end in (self._heard, self._rung):
            weakref.finalize(self, os.close, end).atexit = False
            os.set_blocking(end, False)
        # The loop would otherwise keep the caller's context, and the streams in it, for good.
        Context().run(loop.add_reader, self._heard, self._answer)

    @classmethod
    def of(cls, loop: asyncio.AbstractEventLoop) -> Doorbell:
        return _by_loop.get(id(loop)) or _by_loop.setdefault(id(loop), cls(loop))

    def resolve(self, future: asyncio.Future[None]) -> None:
        self._ready.append(future)
        with suppress(BlockingIOError):  # a full pipe wakes the loop as well
            os.write(self._rung, b"\0")

    def _answer(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._heard, 1 << 12)
        while self._ready:
            if not (future := self._ready.popleft()).done():
                future.set_result(None)
