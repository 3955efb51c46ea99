"""The contract between the runtime and a back end: a Compiler, an Allocator, Queues and a Device.

Memory is passed as (allocation, byte offset), since not every device has addresses.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from kernelkit import _native

if TYPE_CHECKING:
    import numpy as np

    from kernelkit._backends.inspection import Inspector
    from kernelkit._lang.types import Description
    from kernelkit._lang.unit import Unit
    from kernelkit.errors import Error

    HostBytes = np.ndarray[Any, np.dtype[np.uint8]]

DLPACK_CPU, DLPACK_CUDA, DLPACK_METAL = 1, 2, 8  # its types of device
CPU_KEY = DLPACK_CPU << 16

# What NVRTC predefines for sm_90, as far as sources test it. The CPU passes for such a card.
SM_90_MACROS = {
    "__cplusplus": "201703L",
    **dict.fromkeys(("__cpp_if_constexpr", "__cpp_inline_variables", "__cpp_structured_bindings"), "201606L"),
    **dict.fromkeys(("__cpp_constexpr", "__cpp_fold_expressions"), "201603L"),
    "__CUDACC__": "1",
    "__CUDACC_RTC__": "1",
    "__CUDACC_VER_MAJOR__": "13",
    "__CUDACC_VER_MINOR__": "0",
    "__CUDA_ARCH__": "900",
}


@dataclass(frozen=True)
class Limits:
    """What a device allows one launch."""

    max_threads: int  # in a block
    max_block: tuple[int, int, int]
    max_grid: tuple[int, int, int]
    max_shared_bytes: int  # in a block, static and dynamic together
    warp_size: int
    multiprocessors: int
    memory_bytes: int


@dataclass(frozen=True)
class Memory:
    """The bytes of kernelkit's own pool."""

    in_use: int
    reserved: int


class Options(NamedTuple):
    fast_math: bool = False
    optimize: bool = True
    debug: bool = False
    flags: tuple[str, ...] = ()
    cpu_flags: tuple[str, ...] = ()


class CompiledKernel(NamedTuple):
    symbol: str
    parameters: list[tuple[str, Description]]
    max_threads: int
    shared_bytes: int
    registers: int | None = None
    local_bytes: int | None = None
    spill_bytes: int | None = None
    unsupported: str | None = None  # why this target cannot run it
    details: Any = None  # the back end's own


class CompiledVariable(NamedTuple):
    symbol: str
    type: Description


class Artifact(NamedTuple):
    """A compiler's output. All but the binary can be written as JSON."""

    binary: bytes
    kernels: list[CompiledKernel]  # in the unit's order
    variables: dict[str, CompiledVariable]
    ptx: str | None = None


class Compiler(ABC):
    """Needs no device."""

    languages: tuple[str, ...]
    target: str
    macros: Mapping[str, str]

    @abstractmethod
    def version(self) -> str:
        """For people. Raises a DeviceError that says what to install if the compiler is missing."""

    @abstractmethod
    def own_flags(self, options: Options) -> tuple[str, ...]:
        """The user's flags for this compiler."""

    @abstractmethod
    def identity(self, unit: Unit) -> object:
        """All that decides the output besides the unit and the options. Its `repr` goes into the cache key."""

    @abstractmethod
    def compile(self, unit: Unit, options: Options) -> Artifact: ...


class Allocation:
    """Device memory. It goes back to where it came from when the last reference goes."""

    __slots__ = ("__weakref__", "address", "handle", "usage")
    # For destructors: while Python shuts down, the globals that they need may be gone.
    is_too_late = staticmethod(sys.is_finalizing)

    def __init__(self, handle: object, address: int = 0, usage: _native.Usage | None = None) -> None:
        self.handle = handle  # the back end's own, or whatever keeps foreign memory alive
        self.address = address  # 0 on a device that has none
        self.usage = usage  # None for another library's memory, which that library orders


class Place(NamedTuple):
    allocation: Allocation
    offset: int

    @property
    def address(self) -> int:
        return self.allocation.address + self.offset


class Allocator(ABC):
    """Pooled. Memory that is dropped is not reused before the work queued on it has ended."""

    @abstractmethod
    def allocate(self, size: int, queue: Queue) -> Allocation:
        """At least `size` bytes, aligned to 256, for use on `queue` and whatever is ordered after it."""

    @abstractmethod
    def memory(self) -> Memory: ...

    @abstractmethod
    def trim(self) -> None: ...


class Event(Protocol):
    @property
    def has_ended(self) -> bool:
        """Whether the work before it has, well or badly."""

    def outcome(self) -> Error | None:
        """Waits. Gives the fault before it, if any, which does not count as reported for that."""

    def synchronize(self) -> None:
        """Waits, and raises the fault before it."""

    def since(self, earlier: Any, /) -> float:
        """In seconds, for two events of one device that have ended well."""


class Timed(NamedTuple):
    start: Event
    end: Event
    queued: float  # by time.perf_counter


class Runs(NamedTuple):
    """The bytes of an array's elements, counted from the lowest."""

    length: int  # of each run
    axes: list[tuple[int, int]]  # the runs' extents and positive strides, the widest first


class Staging(Protocol):
    """Copies that touch host memory only when the queue reaches them, and not at all after a fault."""

    def upload(self, target: Place, data: HostBytes) -> None: ...

    def download(self, data: HostBytes, source: Place, runs: Runs) -> None: ...


class Queue(Protocol):
    """Runs its work in order. A subclass of `_native.Queue`, through which launches arrive.

    A queue written in Python receives them as `launch(function, geometry, parameters, buffers)`, where
    `buffers` has a (position in the parameters, allocation, byte offset, written) for each pointer. It also has
    `record()`, which is like `mark` but passes over faults that have been raised; `follow` and `synchronize` use that.
    """

    @property
    def is_synchronous(self) -> bool:
        """Whether the calling thread does its work."""

    @property
    def is_idle(self) -> bool:
        """Whether it is as good as new: with no work pending, and no fault to report."""

    @property
    def times_itself(self) -> bool:
        """Whether its launches reach every open `_native.Timeline`. If not, it is a `TimedQueue`."""

    @property
    def staging(self) -> Staging | None: ...

    @property
    def cuda_handle(self) -> int | None: ...

    @property
    def capturing(self) -> bool:
        """Whether its work is being recorded into a graph instead of run."""

    def upload(self, target: Place, data: HostBytes) -> None:
        """`data` may be changed as soon as this returns."""

    def download(self, data: HostBytes, source: Place) -> None:
        """Returns once the data has arrived."""

    def copy(self, target: Place, source: Place, size: int) -> None: ...

    def clear(self, target: Place, size: int) -> None: ...

    def mark(self, sleeps: bool) -> Event:
        """It reports every fault before it, but for those that were raised before the latest work was queued.

        A wait for one that `sleeps` must take no core; for another, a device may spin to answer sooner.
        """

    def release(self) -> None:
        """Lets go of what finished work has used."""

    def wait(self, event: Any) -> None:
        """Later work starts after one of this device's events."""

    def catch_up(self) -> None:
        """Lets others follow what another library has queued here too."""

    def follow(self, other: Any, /) -> None:
        """Later work starts after all that another of this device's queues holds now."""

    def synchronize(self) -> None: ...


class TimedQueue(Queue, Protocol):
    def time(self, launch: _native.StoredLaunch) -> Timed:
        """Runs the launch between two events."""


Step = Callable[[Any], object]  # puts a launch, a copy or a clearing on a queue


class Graph(Protocol):
    def launch(self, queue: Queue) -> bool:
        """False if the queue can take only the steps."""


class Clusters(NamedTuple):
    """What one kernel allows of thread block clusters."""

    most_blocks: int
    are_required: bool
    declared: tuple[int, ...]  # zeros, unless the kernel fixes its cluster
    widen: Callable[[], int]  # allows the sizes that only some cards have, and gives the new `most_blocks`


class Function(NamedTuple):
    native: _native.Function
    max_threads: int
    max_dynamic_shared_bytes: int
    inspector: Inspector | None = None  # if a sanitizing compiler made it
    clusters: Clusters | None = None  # on a device that has them


class Module(ABC):
    """An artifact, loaded on a device."""

    @abstractmethod
    def function(self, kernel: CompiledKernel, name: str) -> Function: ...

    @abstractmethod
    def variable(self, variable: CompiledVariable) -> Allocation: ...


class Device(ABC):
    kind: str
    spec: str  # as kk.device() takes it
    name: str
    key: int  # DLPack's device type << 16 | its ordinal
    limits: Limits
    features: frozenset[str]
    compiler: Compiler
    sanitizing_compiler: Compiler | None = None
    rehearsing_compiler: Compiler | None = None  # for `Inspector.add_rehearsal`
    allocator: Allocator
    default_queue: Queue
    queues: dict[int, Queue]  # of other libraries' streams, by handle
    shares_queues = False  # whether other libraries' work is on its queues too
    sweep_bytes = 128 << 20  # reading so much leaves nothing else in its caches

    @abstractmethod
    def load(self, artifact: Artifact) -> Module: ...

    @abstractmethod
    def new_queue(self) -> Queue: ...

    def build_graph(self, steps: Sequence[Step]) -> Graph | None:
        """On a device that has a quicker way than to take each step."""
        return None

    @cached_property
    def site(self) -> _native.Site:
        return _native.Site(self, self.key, self.default_queue, self.queues)

    @cached_property
    def tile_encoder(self) -> _native.TileEncoder | None:
        """On a device that has tensor maps."""
        return None

    def foreign_queue(self, handle: int, owner: object) -> Queue | None:
        """The queue for a CUDA stream, on a device that has such. `owner`, if any, keeps the stream alive."""
        return None

    def adopt(self, data: int, owner: object, wait: Callable[[bool], None]) -> Allocation:
        """Another library's memory, from DLPack's `data`. `owner` keeps it alive.

        A device that cannot reach that library's queues calls `wait(writes)` before each use, to wait for them.
        """
        return Allocation(owner, data)

    def export(self, place: Place) -> tuple[int, int]:
        """DLPack's `data` and `byte_offset`."""
        # Some consumers ignore the byte offset, so it is folded in wherever there are addresses.
        return (place.address, 0) if place.allocation.address else (0, place.offset)
