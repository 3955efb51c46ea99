"""kk.Stream and kk.Event."""

from __future__ import annotations

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Self

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import devices, scope
from kernelkit._runtime.waiting import Point, Waiter, refuse_in_callback
from kernelkit.errors import ArgumentError, Error, LaunchError, UnsupportedError

_SPARES_TRIED = 8

# A dropped stream's queue serves a later one. Arrays remember their queues, and other libraries a CUDA handle.
_spare_queues: defaultdict[devices.Device, deque[base.Queue]] = defaultdict(deque)


def _take_queue(device: devices.Device) -> base.Queue:
    spares = _spare_queues[device]
    with suppress(IndexError):
        for _ in range(min(len(spares), _SPARES_TRIED)):
            if (queue := spares.popleft()).is_idle:
                return queue
            spares.append(queue)
    return device._backend.new_queue()


class Event:
    """A place in a stream. Get one from `Stream.record`. Any number of threads, tasks and streams may wait for it."""

    _device: devices.Device
    _waiter: Waiter
    _point: Point

    def __init__(self) -> None:
        raise ArgumentError("an event comes from stream.record()")

    @classmethod
    def _at_end_of(cls, stream: Stream, sleeps: bool) -> Self:
        event = cls.__new__(cls)
        event._device, event._waiter, event._point = stream._device, stream._waiter, stream._waiter.add_point(sleeps)
        return event

    @property
    def done(self) -> bool:
        """Whether the work and the callbacks before it have ended. Raises what `synchronize` would."""
        if not self._waiter.has_passed(self._point):
            return False
        self._waiter.conclude(self._point)
        return True

    def synchronize(self) -> None:
        """Waits for the work and the callbacks before it."""
        refuse_in_callback()
        self._waiter.wait(self._point)
        self._waiter.conclude(self._point)

    def __await__(self) -> Generator[Any, None, None]:
        refuse_in_callback()
        yield from self._waiter.wait_in_task(self._point)
        self._waiter.conclude(self._point)

    def since(self, earlier: Event) -> float:
        """The device's seconds from an earlier event to this one. It waits for both."""
        _check_event(earlier, self._device, "since")
        for event in (earlier, self):
            event._point.mark.synchronize()
        return self._point.mark.since(earlier._point.mark)

    def __repr__(self) -> str:
        return f"<kernelkit.Event on {self._device}>"

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a kernelkit.Event cannot be pickled or copied")


def _check_event(event: object, device: devices.Device, method: str) -> None:
    if not isinstance(event, Event):
        raise ArgumentError(f"{method} takes a kernelkit.Event, from stream.record(), not {type(event).__name__}")
    if event._device is not device:
        raise ArgumentError(f"{method} takes an event of {device}, but this one is of the device {event._device}")


class Stream(_native.StreamBase):
    """Work on one device that runs in order, beside that of other streams and without holding up the host."""

    _is_too_late = staticmethod(sys.is_finalizing)

    def __init__(self, device: str | devices.Device | None = None) -> None:
        self._device = devices.device_to_use(device)
        self._queue = _take_queue(self._device)
        self._waiter = Waiter(self._queue)
        super().__init__(self._device._backend.key, self._queue)

    def __del__(self) -> None:
        if not self._is_too_late() and "_queue" in vars(self):
            _spare_queues[self._device].append(self._queue)

    @property
    def device(self) -> devices.Device:
        return self._device

    def __enter__(self) -> Self:
        scope.enter(self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.leave(self)

    def _refuse_in_capture(self, action: str) -> None:
        if scope.recorder(self._device) or self._queue.capturing:
            raise LaunchError(f"cannot {action} while a graph is being captured")

    def record(self) -> Event:
        """An event that is done once all that the stream holds now has ended."""
        self._refuse_in_capture("record an event")
        return Event._at_end_of(self, sleeps=True)

    def wait(self, event: Event) -> None:
        """Later work on this stream starts after the event."""
        _check_event(event, self._device, "wait")
        self._refuse_in_capture("wait for an event")
        self._queue.wait(event._point.mark)

    def synchronize(self) -> None:
        """Waits for all that the stream holds, and for its callbacks."""
        self._refuse_in_capture("wait for a stream")
        Event._at_end_of(self, sleeps=False).synchronize()

    def __await__(self) -> Generator[Any, None, None]:
        self._refuse_in_capture("wait for a stream")
        return self.record().__await__()

    def on_done(self, fn: Callable[[Error | None], object]) -> None:
        """Calls `fn(error or None)` once, in another thread, when all that the stream holds now has ended."""
        if not callable(fn):
            raise ArgumentError(f"on_done takes a function, not {type(fn).__name__}")
        if (inspect := sys.modules.get("inspect")) and inspect.iscoroutinefunction(fn):
            raise ArgumentError("on_done takes a plain function; in a coroutine, use `await stream`")
        self._refuse_in_capture("add a callback")
        self._waiter.add_callback(fn)

    def __cuda_stream__(self) -> tuple[int, int]:
        if (handle := self._queue.cuda_handle) is None:
            raise UnsupportedError(f"a stream of {self._device} is no CUDA stream")
        return 0, handle

    def __repr__(self) -> str:
        return f"<kernelkit.Stream on {self._device}>"

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a kernelkit.Stream cannot be pickled or copied")
