"""The streams and the capture that are current in this thread or task. The native launcher reads them too."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kernelkit._native import current_recorder, current_streams
from kernelkit.errors import LaunchError

if TYPE_CHECKING:
    from kernelkit._backends import base
    from kernelkit._runtime.devices import Device
    from kernelkit._runtime.graph import Recorder
    from kernelkit._runtime.stream import Stream


def enter(stream: Stream) -> None:
    current_streams.set((*current_streams.get(), stream))


def leave(stream: Stream) -> None:
    """Generators can leave their blocks in any order, so this takes the latest entry of that stream."""
    streams = list(reversed(current_streams.get()))
    if stream in streams:
        streams.remove(stream)
        current_streams.set(tuple(reversed(streams)))


def innermost_stream() -> Stream | None:
    streams = current_streams.get()
    return streams[-1] if streams else None


def current_device() -> Device | None:
    """That of the innermost stream, else of the capture."""
    current = innermost_stream() or recorder()
    return current.device if current else None


def queue_on(device: Device) -> base.Queue | None:
    """That of the innermost stream of this device."""
    for stream in reversed(current_streams.get()):
        if stream._device is device:
            queue: base.Queue = stream._queue
            return queue
    return None


def wait_for_stream() -> None:
    """Before another library reads arrays that the innermost stream may be writing."""
    if stream := innermost_stream():
        stream._queue.synchronize()


def wait_for_other_devices(device: Device) -> None:
    """Before the host touches its own arrays, which the innermost stream may have on loan."""
    if (stream := innermost_stream()) and stream._device is not device:
        stream._queue.synchronize()


def recorder(device: Device | None = None) -> Recorder | None:
    """Of the capture under way, on this device or on any."""
    found: Recorder | None = current_recorder.get()
    return found if found and found.is_open and device in (None, found.device) else None


def refuse_in_capture(action: str) -> None:
    if recorder():
        raise LaunchError(f"cannot {action} while a graph is being captured")


@contextmanager
def outside(*, streams_too: bool = False) -> Iterator[None]:
    """For work that must happen now, such as the upload of a constant."""
    held, streams = current_recorder.set(None), current_streams.set(() if streams_too else current_streams.get())
    try:
        yield
    finally:
        current_streams.reset(streams)
        current_recorder.reset(held)
