"""The launch path and the CPU engine; see native/."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

ANY_DEVICE: int
CONTIGUOUS: int
WRITABLE: int
ONLY_READ: int
PER_DEVICE: int
UNCHECKED: int
LAST_AXIS_OF_3: int
device_keys: dict[object, int]

class Refusal(Exception): ...

class Kind(enum.Enum):
    other = ...
    none = ...
    boolean = ...
    integer = ...
    real = ...

class SlotKind(enum.Enum):
    pointer = ...
    raw = ...
    boolean = ...
    signed_integer = ...
    unsigned_integer = ...
    floating = ...
    bfloat = ...

class CpuMode(enum.Enum):
    loop = ...
    barriers = ...
    warps = ...
    polling = ...

class Geometry:
    grid: list[int]
    block: list[int]
    threads: list[int]
    shared_bytes: int

class Function:
    def __init__(self, owner: object, /) -> None: ...

class CpuFunction(Function):
    def __init__(
        self, owner: object, prepare: int, entry: int, mode: CpuMode, report: Callable[..., None], /
    ) -> None: ...

class CudaFunction(Function):
    def __init__(self, owner: object, handle: int, name: str, /) -> None: ...

class Queue:
    def follow(self, other: Any, /) -> None: ...
    def synchronize(self) -> None: ...

class CpuQueue(Queue): ...

class CudaQueue(Queue):
    def __init__(self, context: int, ordinal: int, stream: int, durable: bool, orphan_limit: int, /) -> None: ...
    def hold(self, item: object, size: int, /) -> None: ...
    def read(self, data: object, source: int, /) -> bool: ...
    def collect(self) -> bool: ...

class Usage:
    @property
    def writer(self) -> Any: ...
    def use(self, queue: object, writes: bool, /) -> None: ...

class Library:
    current_queue: Callable[[Any], object]
    before_launch: Callable[[Any], object]
    grad_enabled: Callable[[], bool]
    mark_written: Callable[[list[Any]], object]
    unknown_stream: bool
    def read_as_numpy(self) -> None: ...
    def read_by_capsule(self) -> None: ...
    def read_by_exchange_api(self, capsule: object, /) -> None: ...

class Buffer:
    def _set_reach(self, first: int, end: int, /) -> None: ...
    def __init__(
        self,
        device: int,
        allocation: object,
        base: int,
        offset: int,
        dtype: int,
        size: int,
        flags: int,
        library: Library | None,
        source: object,
        usage: Usage | None,
        /,
    ) -> None: ...

class Creator:
    def __init__(
        self,
        plain_type: type,
        library: Library,
        on_host: Callable[..., Any] | None,
        on_current_gpu: Callable[..., Any] | None,
        current_gpu: Callable[[], int] | None,
        arguments: tuple[object, ...],
        otherwise: Callable[[Any], Any],
        /,
    ) -> None: ...
    def create(self, like: Any, /) -> Any: ...

class Strided:
    def __init__(self, array: object, /) -> None: ...
    @property
    def array(self) -> object: ...

def fingerprint(*values: object) -> tuple[object, ...]: ...
def set_stand_in(function: Callable[[object], object], /) -> None: ...

class Slot:
    def __init__(
        self,
        kind: SlotKind,
        position: int,
        size: int,
        written: bool,
        alignment: int,
        element_size: int,
        accepts: Callable[[int], bool] | None,
        is_padded_vector: bool,
        /,
    ) -> None: ...

class Plan:
    before: Callable[[Any], None]
    after: Callable[[Any], None]
    assumes_no_overlap: bool
    def __init__(
        self,
        device: object,
        device_key: int,
        default_queue: object,
        queues: dict[int, Any],
        function: Function,
        slots: list[Slot],
        parameters: bytes,
        parameter_offsets: list[int],
        max_grid: Sequence[int],
        max_block: Sequence[int],
        max_threads: int,
        max_shared_bytes: int,
        /,
    ) -> None: ...
    def set_dispatch(self, position: int, threadgroups: list[int], most_threads: int, /) -> None: ...
    def set_careful(self, careful: Plan, /) -> None: ...
    def add_variable(self, usage: Usage, written: bool, /) -> None: ...
    def run(
        self,
        values: list[Any],
        grid: object,
        threads: object,
        block: object,
        shared: object,
        queue: object,
        /,
    ) -> None: ...

class Launcher: ...

def add_route(launcher: Launcher, plan: Plan, positions: list[int], dtypes: list[int], nesting: object, /) -> None: ...
def attach_cuda_driver(address_of: Callable[[str], int | None], /) -> None: ...
def launch_count() -> int: ...
def make_capsule(
    owner: object,
    device_key: int,
    data: int,
    offset: int,
    dtype: int,
    shape: Sequence[int],
    strides: Sequence[int],
    writable: bool,
    versioned: bool,
    /,
) -> object: ...
def pack_scalar(kind: SlotKind, size: int, value: object, /) -> bytes: ...
def read_capsule(capsule: object, /) -> tuple[int, int, int, int, list[int], list[int] | None, bool]: ...
def set_classifiers(classify_type: Callable[[type], Kind | Library], dtype_code: Callable[[Any], int], /) -> None: ...
def set_cpu_threads(count: int, /) -> None: ...
def set_queue_resolver(queue_of: Callable[[object, Any], object], /) -> None: ...
