"""One configuration, run on the workspace with its launches watched."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from kernelkit._backends import base
from kernelkit._runtime import devices, interop, scope
from kernelkit._runtime.kernel import Kernel
from kernelkit._runtime.watching import Launch, unwatched, watched_by
from kernelkit._tuning import kernels
from kernelkit._tuning.calls import Arguments, is_array, leaves_of
from kernelkit._tuning.guard import Again, Guard, Trespass
from kernelkit._tuning.poison import new_arrays_poisoned
from kernelkit._tuning.space import Space, spell
from kernelkit._tuning.workspace import Image, Workspace
from kernelkit.errors import KernelFault

_MOST_RUNS = 2000  # one for each temporary, unless its launches differ from run to run
_LONGEST_REASON = 400


class Failed(Exception):
    """The candidate raised an error. The others can still be tried."""


class Abandoned(Exception):
    """Tuning cannot go on. The message is for a TuneError."""


class DeviceLost(Abandoned):
    def __init__(self, candidate: Candidate, fault: KernelFault) -> None:
        super().__init__(f"{candidate} faulted the GPU, and the next process will skip it. {fault}")
        self.candidate, self.fault = candidate, fault


class Stop(BaseException):
    """Leaves the user's function early."""


def reason_for(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:_LONGEST_REASON]


def queues_of(device: devices.Device) -> set[base.Queue]:
    """Those that work on the device may go to, as things are in this thread."""
    backend = device._backend
    theirs = interop.current_queues(backend) if backend.shares_queues else set()
    return {backend.default_queue, scope.queue_on(device) or backend.default_queue, *theirs}


class Candidate:
    def __init__(
        self, function: Callable[..., Any], space: Space, index: int, workspace: Workspace, device: devices.Device
    ) -> None:
        self.index, self.labels = index, space.labels(index)
        self._function, self._config, self._workspace = function, space.config(index), workspace
        self.guard = Guard(workspace)
        self.kernels: set[str] = set()  # the stamps of those that it has called
        self.builds: set[str] = set()  # and their keys in the cache
        self.queues = {device: queues_of(device)}
        self._place = 0  # of the next launch in this run
        self._kernel: Kernel | None = None
        self._on_kernel: Callable[[str], None] | None = None
        self._named: set[str] = set()
        self._uncompiled: list[Callable[[], None]] | None = None
        self._refusals: dict[int, Exception] = {}  # by place, from compiles in other threads

    def __str__(self) -> str:
        return spell(self.labels)

    def call(self, arguments: Arguments) -> Any:
        result = self._function(*arguments[0], **arguments[1], **self._config)
        if result is not None:
            for _, leaf in leaves_of(result):
                adapter = interop.adapter_for(type(leaf)) if is_array(leaf) else None
                if adapter and adapter.library.unknown_stream:
                    adapter.before_access(leaf, False)  # JAX and MLX may not have done the work yet
        return result

    def wait(self) -> None:
        for queues in self.queues.values():
            for queue in queues:
                queue.release()
                queue.synchronize()
                queue.release()  # so that the next run has room for its temporaries

    def blamed(self) -> _Blame:
        """Waits for the work inside, and makes whatever goes wrong this candidate's failure."""
        return _Blame(self)

    def _announce(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.kernels.add(stamp := kernels.stamp(kernel))
        if self._on_kernel:
            self._on_kernel(stamp)

    def _launch(self, launch: Launch) -> None:
        assert self._kernel is not None
        place, self._place = self._place, self._place + 1
        if place in self._refusals:
            raise self._refusals[place]
        if self._uncompiled is not None and launch.name not in self._named:
            self._named.add(launch.name)
            self._uncompiled.append(self._compiler(place, launch.plan))
            raise Stop
        plan = launch.plan()
        self.builds.add(plan.cache_key)
        self.guard.check(place, self._kernel, launch, plan)
        self.queues.setdefault(launch.device, set()).update(queues_of(launch.device), filter(None, [launch.queue]))
        with unwatched():  # a launch may make others, to copy its arrays
            launch.run()
        self.wait()  # so that a fault belongs to the last kernel that was announced

    def _compiler(self, place: int, plan: Callable[[], object]) -> Callable[[], None]:
        def compile_it() -> None:
            try:
                plan()
            except Exception as error:
                # The function gets it where it would have, since it may have a way around it.
                self._refusals[place] = error

        return compile_it

    def _run_once(self, image: Image) -> Any:
        arguments, self._place = self._workspace.fill(image), 0
        try:
            with self.blamed(), watched_by(self._launch, self._announce), new_arrays_poisoned():
                result = self.call(arguments)
        except Trespass as trespass:
            raise Abandoned(f"with {self}, {trespass}") from None
        finally:
            variables = self.guard.end_run()
            for error in list(self._refusals.values()):
                error.__traceback__ = None  # its frames hold the workspace, in a cycle
        if variables:
            raise Abandoned(f"with {self}, a kernel changes the variable {variables[0]}, which is no argument")
        return result

    def run(self, image: Image) -> Any:
        """To the end, from the image's contents. It leaves what it has written in the workspace."""
        for _ in range(_MOST_RUNS):
            with suppress(Again):
                result = self._run_once(image)
                self._workspace.gather()
                return result
        raise Failed(f"it writes more than {_MOST_RUNS} temporaries, or other ones in every run")

    def next_compile(self) -> Callable[[], None] | None:
        """Runs up to the first kernel that it has not reached before, and gives the compile, for any thread to do."""
        self._uncompiled = found = list[Callable[[], None]]()
        try:
            with suppress(Stop):
                self.run(self._workspace.start)
        finally:
            self._uncompiled = None
        return found[0] if found else None

    def follow(self, on_kernel: Callable[[str], None]) -> None:
        """Runs, and tells `on_kernel` the stamp of each kernel before it is compiled. That may raise Stop."""
        self._on_kernel = on_kernel
        try:
            with suppress(Stop, Failed):
                self.run(self._workspace.start)
        finally:
            self._on_kernel = None


class _Blame:
    """Not a generator, whose frame would form a cycle with the error on Python 3.12, and keep the trial's arrays."""

    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None or isinstance(error, Exception | Again | Stop):
            try:
                self._candidate.wait()
            except Exception as fault:  # the better explanation
                self._fail(fault)
        if isinstance(error, Exception):
            self._fail(error)

    def _fail(self, error: Exception) -> NoReturn:
        if isinstance(error, KernelFault) and error.device_lost:
            raise DeviceLost(self._candidate, error) from None
        traceback.clear_frames(error.__traceback__)  # a cycle among them would keep the trial's arrays
        raise Failed(reason_for(error)) from error
