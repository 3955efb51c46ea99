"""Waits for a queue on behalf of tasks and callbacks, in a thread that sleeps on the device."""

from __future__ import annotations

import atexit
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime.doorbell import Doorbell
from kernelkit.errors import DeviceError, Error, LaunchError

if TYPE_CHECKING:
    import asyncio

Action = Callable[[Error | None], object]

_IDLE_SECONDS = 2  # after which a thread ends
_SECONDS_AT_EXIT = 2
_MOST_FAILURES_KEPT = 16

_in_callback = threading.local()
_waiters: weakref.WeakSet[Waiter] = weakref.WeakSet()


def refuse_in_callback() -> None:
    if getattr(_in_callback, "is_set", False):
        raise LaunchError("a callback cannot wait for a stream or an event, since that waits for callbacks too")


class Point:
    """A back end's event, and the number of callbacks that come before it."""

    __slots__ = ("__weakref__", "callbacks", "is_past", "is_settled", "mark")

    def __init__(self, mark: base.Event, callbacks: int) -> None:
        self.mark, self.callbacks, self.is_past = mark, callbacks, False
        self.is_settled = False  # it ended well, and what the work before it used has been let go


class Waiter:
    def __init__(self, queue: base.Queue) -> None:
        self._queue = queue
        self._callbacks_added = 0
        self.start_afresh()
        _waiters.add(self)

    def start_afresh(self) -> None:
        self._changed = threading.Condition()
        # The thread passes every point in order, since somebody may yet want an earlier one than those wanted now.
        self._points: deque[weakref.ref[Point]] = deque()
        self._points_kept = 0
        self._tasks: dict[Point, dict[asyncio.Future[None], Doorbell]] = {}
        self._callbacks: dict[Point, Action] = {}
        self._callbacks_ended = self._callbacks_added
        self._failures: deque[tuple[int, BaseException]] = deque(maxlen=_MOST_FAILURES_KEPT)
        self._has_thread = False
        # Unlocked to wake the thread. A task that it has just resumed would wait for the GIL during anything slower.
        self._idle = threading.Lock()

    def add_point(self, sleeps: bool) -> Point:
        with self._changed:
            point = Point(self._queue.mark(sleeps), self._callbacks_added)
            if len(self._points) > 2 * self._points_kept + 64:
                self._points = deque(each for each in self._points if each())
                self._points_kept = len(self._points)
            self._points.append(weakref.ref(point))
        return point

    def add_callback(self, function: Action) -> None:
        with self._changed:
            point = self.add_point(sleeps=True)
            self._wake_thread()
            self._callbacks[point] = function
            self._callbacks_added += 1

    def has_passed(self, point: Point) -> bool:
        return self._callbacks_ended >= point.callbacks and point.mark.has_ended

    def wait(self, point: Point) -> None:
        point.mark.outcome()
        if self._callbacks_ended < point.callbacks:
            with self._changed:
                self._changed.wait_for(lambda: self._callbacks_ended >= point.callbacks)

    def wait_in_task(self, point: Point) -> Generator[Any, None, None]:
        import asyncio

        if self.has_passed(point):
            return
        loop = asyncio.get_running_loop()
        future, doorbell = loop.create_future(), Doorbell.of(loop)
        with self._changed:
            if point.is_past:
                return
            self._wake_thread()
            self._tasks.setdefault(point, {})[future] = doorbell
        try:
            yield from future
        except BaseException:  # cancelled
            with self._changed:
                others = self._tasks.get(point, {})
                others.pop(future, None)
                if not others:
                    self._tasks.pop(point, None)
            raise

    def conclude(self, point: Point) -> None:
        """For a point that has been passed: raises the fault before it, or else a callback's failure, once."""
        if not point.is_settled:
            self._queue.release()
            point.mark.synchronize()
        if not self._failures:
            return
        with self._changed:
            if not self._failures or self._failures[0][0] >= point.callbacks:
                return
            _, failure = self._failures.popleft()
        raise Error(f"a callback of this stream raised {failure!r}") from failure

    def _wake_thread(self) -> None:
        if not self._has_thread:
            threading.Thread(target=self._serve, name="kernelkit waiter", daemon=True).start()
            self._has_thread = True
        if self._idle.locked():
            self._idle.release()

    def _serve(self) -> None:
        _native.current_streams.set(()), _native.current_recorder.set(None)  # newer Pythons pass a context on
        while True:
            if self._tasks or self._callbacks or self._idle.acquire(timeout=_IDLE_SECONDS):
                self._pass_next_point()
                continue
            with self._changed:
                if not (self._tasks or self._callbacks):
                    self._has_thread = False
                    return

    def _pass_next_point(self) -> None:
        with self._changed:
            point = self._points.popleft()() if self._tasks or self._callbacks else None
        if point is None:
            return
        error = point.mark.outcome()
        with self._changed:
            point.is_past = True
            tasks, callback = self._tasks.pop(point, {}), self._callbacks.pop(point, None)
        if tasks and error is None:
            with suppress(Error):
                self._queue.release()
                point.is_settled = True
        for future, doorbell in tasks.items():
            doorbell.resolve(future)
        if callback is not None:
            self._call(callback, point.callbacks, error)

    def _call(self, callback: Action, number: int, error: Error | None) -> None:
        _in_callback.is_set = True
        try:
            callback(error)
        except BaseException as failure:
            import logging

            # Logged too, since nobody may ever wait.
            logging.getLogger("kernelkit").exception("a callback of a stream raised")
            self._failures.append((number, failure))
        _in_callback.is_set = False
        with self._changed:
            self._callbacks_ended += 1
            self._changed.notify_all()

    def wait_a_while(self, deadline: float) -> None:
        with suppress(Error):  # after a fault or a fork, nothing runs
            if not self._queue.capturing:
                point = self.add_point(sleeps=False)
                while not self.has_passed(point) and time.monotonic() < deadline:
                    time.sleep(0.005)

    def abandon_callbacks(self) -> None:
        with self._changed:
            callbacks, self._callbacks = self._callbacks, {}
        for point, callback in callbacks.items():
            self._call(callback, point.callbacks, DeviceError("the interpreter exits before this work has ended"))


def _at_exit() -> None:
    """Gives pending work a moment, and then keeps it off the host memory that Python is about to free."""
    deadline, waiters = time.monotonic() + _SECONDS_AT_EXIT, list(_waiters)
    try:
        for waiter in waiters:
            waiter.wait_a_while(deadline)
        for waiter in waiters:
            waiter.abandon_callbacks()
    finally:
        _native.shut_down()


def _after_fork() -> None:
    """The parent calls its own callbacks."""
    for waiter in _waiters:
        waiter.start_afresh()


atexit.register(_at_exit)
os.register_at_fork(after_in_child=_after_fork)
