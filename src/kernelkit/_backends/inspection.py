"""The contract between the runtime and a back end that can sanitize."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from kernelkit._backends.base import CompiledKernel, Module, Runs

Code = tuple[Module, CompiledKernel]


class Region(NamedTuple):
    """Global memory that a kernel may use."""

    address: int  # the lowest
    runs: Runs  # each stride spans all that follow it
    is_writable: bool
    granule: int  # the bytes that most accesses are a multiple of
    is_variable: bool


class Reach(NamedTuple):
    """All that a launch gives a kernel."""

    regions: list[Region]
    dynamic_shared: list[tuple[str, int, int]]  # the name, bytes and offset of each part
    parameter_bytes: int
    has_unknown_memory: bool  # it may come by addresses that no region tells of


class Access(NamedTuple):
    block: tuple[int, int, int]
    thread: tuple[int, int, int]
    kind: str  # empty if it is no access to memory
    lines: list[tuple[str, int]]  # its own and its callers', each with the label of a source in the unit


class Finding(NamedTuple):
    problem: str  # a member of `_native.Problem`
    access: Access
    other: Access | None
    # Or an index and whether that is signed, a mask, or an address and the alignment that it lacks.
    address: int
    size: int
    name: str  # of `array`; for a bad index, the array's type
    array: range | None  # the bytes of a shared or local array or a heap block


class Inspector(Protocol):
    # Of the last launch.
    shadow_bytes: int
    replayed_blocks: int

    @property
    def could_rehearse(self) -> bool: ...

    def add_rehearsal(self, rehearsal: Code, unchecked: Code) -> None:
        """With these two other builds of the kernel, blocks that repeat an earlier one's accesses may run faster."""

    def run(self, launch: Callable[[], None], reach: Reach) -> Finding | None:
        """One at a time."""
