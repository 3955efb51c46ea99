"""kk.capture. Every device records a list; one that has graphs of its own builds one from it at the end.

So nothing that the user does during a capture, such as compiling or allocating, can harm it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import methodcaller
from typing import Any, NoReturn

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import devices, foreign_streams, profiling, sanitizing, scope
from kernelkit.errors import LaunchError


class Recorder(_native.Recorder):
    """Stands in for the queue, as far as launches and copies go."""

    capturing = True

    def __init__(self, device: devices.Device) -> None:
        super().__init__(device._backend.key)
        self.device = device
        self.steps: list[base.Step] = []
        self.uses = _native.Uses(device._backend.site)

    def add_launch(self, launch: _native.StoredLaunch) -> None:
        self.uses.add_launch(launch)
        self.steps.append(launch)

    def copy(self, target: base.Place, source: base.Place, size: int) -> None:
        self.steps.append(methodcaller("copy", target, source, size))

    def clear(self, target: base.Place, size: int) -> None:
        self.steps.append(methodcaller("clear", target, size))

    def _refuse(self, *_: object) -> NoReturn:
        raise LaunchError("data cannot be read back or copied between devices while a graph is being captured")

    upload = download = synchronize = _refuse


class Graph:
    """Recorded launches; call it to replay them. Get one from `kk.capture`."""

    def __init__(self, device: devices.Device) -> None:
        self._device = device
        self._problem: str | None = "it is still being captured"
        self._steps: list[base.Step] = []
        self._uses = _native.Uses(device._backend.site)
        self._built: base.Graph | None = None

    def _complete(self, recorder: Recorder) -> None:
        self._built = self._device._backend.build_graph(recorder.steps)
        self._steps, self._uses, self._problem = recorder.steps, recorder.uses, None

    def __call__(self, *, stream: Any = None) -> None:
        """Its stream is chosen, and it is ordered, as a launch with all its arrays would be."""
        if self._problem:
            raise LaunchError(f"this graph cannot be replayed: {self._problem}")
        if sanitizing.is_on():
            raise LaunchError("a graph cannot be replayed while sanitizing, since its launches would go unchecked")
        queue = None if stream is None else foreign_streams.queue_of(stream, self._device._backend)
        if (recorder := scope.recorder()) is None:
            return self._uses.run(queue, self._replay)
        if recorder.device is not self._device:
            raise LaunchError(f"this graph is of {self._device}, but one of {recorder.device} is being captured")
        recorder.steps += self._steps
        return recorder.uses.add_uses(self._uses)

    def _replay(self, queue: base.Queue) -> None:
        if self._built and not profiling.active and self._built.launch(queue):
            return
        for step in self._steps:
            if profiling.active and isinstance(step, _native.StoredLaunch):
                profiling.observe(self._device._backend, queue, step)
            else:
                step(queue)

    def __repr__(self) -> str:
        steps = f"{len(self._steps):,} step{'s' * (len(self._steps) != 1)}"
        return f"<kernelkit graph on {self._device}: {self._problem or steps}>"


@contextmanager
def capture(device: str | devices.Device | None = None) -> Iterator[Graph]:
    """Records this thread's or task's launches without running them."""
    if scope.recorder():
        raise LaunchError("a capture cannot be nested in another; capture the inner graph first, and call it here")
    chosen = devices.device_to_use(device or scope.current_device())
    graph, recorder = Graph(chosen), Recorder(chosen)
    token = _native.current_recorder.set(recorder)
    try:
        yield graph
        graph._complete(recorder)
    except BaseException as error:
        why = "" if isinstance(error, GeneratorExit) else f" after {error!r}"
        graph._problem = f"its capture was abandoned{why}"
        raise
    finally:
        recorder.is_open = False
        # A task that was started meanwhile keeps the recorder, and should not keep the arrays.
        del recorder.steps, recorder.uses
        with suppress(ValueError):  # it is being collected in another thread
            _native.current_recorder.reset(token)
