"""Words what the sanitizer found."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from kernelkit._backends.inspection import Access, Finding
from kernelkit._lang import types
from kernelkit._lang.metal.vocabulary import as_written
from kernelkit._lang.unit import Unit
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.sanitizing.twins import MARGIN
from kernelkit.errors import Error, KernelFault, OutOfMemoryError, UnsupportedError

_VERBS = {"read": "reads", "write": "writes", "atomic write": "atomically writes", "atomic read": "atomically reads"}
_PROBLEMS = {
    "outside": ("out-of-bounds", "an access out of bounds"),
    "bad_index": ("out-of-bounds", "an index out of bounds"),
    "read_only": (
        "out-of-bounds",
        "a write to a const or read-only argument, which is neither ordered nor copied back",
    ),
    "bad_free": ("out-of-bounds", "a bad free"),
    "misaligned": ("misaligned", "a misaligned access"),
    "uninitialized": ("uninitialized", "a use of memory that nothing has written"),
    "absent_lane": ("divergent-barrier", "a warp operation with a wrong mask"),
    "stuck": ("divergent-barrier", "a warp operation that can never end"),
}
_NULL_BYTES = 1 << 20


class Array(NamedTuple):
    """An argument or a variable."""

    name: str
    address: int  # of its first element
    layout: Layout
    element: types.Type  # as the kernel sees it
    is_variable: bool = False

    @property
    def is_of_scalars(self) -> bool:
        return isinstance(self.element, types.Scalar)

    def distance(self, address: int) -> int:
        span = self.layout.span
        return max(self.address + span.start - address, address - (self.address + span.stop - 1), 0)


def _element_of(array: Array, address: int, size: int) -> str:
    layout, unit = array.layout, array.element.size or array.layout.itemsize
    index, rest = divmod(address - array.address, unit)
    text = f"{array.name}[{index}]"
    if rest + size > unit:
        text = f"{size} bytes from {f'byte {rest} of ' * bool(rest)}{text} on"
    if layout.contiguous:
        return f"{text}, and the length of {array.name} is {layout.nbytes // unit}"
    strides = tuple(stride // layout.itemsize for stride in layout.strides)
    return f"{text}, and {array.name} is a view of shape {layout.shape} with strides {strides}"


def _part_of(name: str, extent: range, address: int, size: int) -> str:
    offset = address - extent.start
    if offset % size or len(extent) % size:
        return f"{size} bytes at byte {offset} of {name}, whose size is {len(extent)} bytes"
    if (offset, size) == (0, len(extent)):
        return name
    return f"{name} at index {offset // size}, and its length is {len(extent) // size}, in {size}-byte steps"


class _Report:
    def __init__(self, finding: Finding, unit: Unit, arrays: Sequence[Array]) -> None:
        self.finding, self.unit, self.arrays = finding, unit, arrays

    def text_at(self, access: Access) -> str:
        return "".join(self.unit.sources[label].line_text(line).strip() for label, line in access.lines[:1])

    def line(self, access: Access, action: str) -> str:
        """One thread's part, with its source line."""
        who = f"thread {access.thread} of block {access.block} {action}"
        if not access.lines:
            return f"  {who}"
        own, *callers = (f"{self.unit.sources[label].name}:{line}" for label, line in access.lines)
        return f"  {own}: {who}\n      {self.text_at(access)}" + "".join(
            f"\n    called from {each}" for each in callers
        )

    def target(self, size: int) -> str:
        finding, address = self.finding, self.finding.address
        if finding.array is not None:
            return _part_of(finding.name, finding.array, address, size)
        if address < _NULL_BYTES:
            return f"{size} bytes at byte {address} of a null pointer"
        words = set(re.findall(r"\w+", self.text_at(finding.access)))
        named = [each for each in self.arrays if words.issuperset(re.findall(r"[A-Za-z_]\w*", each.name)[-1:])]
        # Nothing but an array's own overruns comes near it. Further out, the source line is the only witness.
        near = [each for each in self.arrays if each.distance(address) < MARGIN // 2]
        near = [each for each in near if not each.distance(address)] or near
        candidates = [each for each in near if each in named] or near or named
        if not candidates or (not near and min(each.distance(address) for each in named) >> 40):
            return f"{size} bytes at {address:#x}, which belongs to no argument"
        return _element_of(min(candidates, key=lambda each: each.distance(address)), address, size)

    def bad_index(self) -> str:
        finding = self.finding
        index = finding.address - (finding.address >> 63 << 64) * bool(finding.size)
        length = re.search(r"\[(\d+)\]", finding.name)
        pointers = {each.name for each in self.arrays if not each.is_variable}
        names = set(re.findall(r"\b([A-Za-z_]\w*)\s*\[", self.text_at(finding.access))) - pointers
        # The name is the compiler's own, or else that of a function whose template argument is the type.
        name = re.sub(r".*\[with _Array = (.*)\]", r"\1", finding.name)
        type_ = as_written(name.strip("'").partition("' (aka")[0]).replace(" [", "[")
        array = f"{names.pop()} ({type_})" if len(names) == 1 else f"an array of type {type_}"
        return f"uses the index {index} for {array}" + (f", and its length is {length[1]}" if length else "")

    def parts(self) -> tuple[str, str, list[str]]:
        """The fault's kind, its headline, and each thread's part."""
        finding, problem = self.finding, self.finding.problem
        mine, other, verb = finding.access, finding.other, _VERBS.get(finding.access.kind, "uses")
        if problem == "race" and other:
            order = "store different values" if mine.kind == other.kind == "write" else "are not ordered"
            lines = [
                self.line(mine, f"{verb} {self.target(finding.size)}"),
                self.line(other, f"{_VERBS[other.kind]} it too"),
            ]
            return "race", f"a race: two accesses {order}", lines
        if problem in ("other_barrier", "skipped_barrier") and other:
            theirs = "waits at another one" if problem == "other_barrier" else "has gone past it, to the kernel's end"
            lines = [self.line(mine, "waits at a barrier"), self.line(other, theirs)]
            return "divergent-barrier", "the threads of a block do not all reach the same barrier", lines
        kind, headline = _PROBLEMS[problem]
        if problem == "bad_index":
            action = self.bad_index()
        elif problem == "bad_free":
            action = f"frees {finding.address:#x}, which is not allocated"
        elif problem == "absent_lane":
            action = f"is not in its own mask, {finding.address:#010x}"
        elif problem == "stuck":
            action = "waits for lanes of its mask that wait elsewhere"
        else:
            action = f"{verb} {self.target(finding.size)}"
        if problem == "misaligned":
            headline += f": the address is {finding.address % finding.size} past a multiple of {finding.size}"
        return kind, headline, [self.line(mine, action)]


def fault_for(finding: Finding, kernel: str, unit: Unit, arrays: Sequence[Array]) -> Error:
    if finding.problem == "out_of_memory":
        return OutOfMemoryError(f"{kernel}: the sanitizer has run out of memory for its records; try smaller arrays")
    if finding.problem == "too_long":
        return UnsupportedError(f"{kernel}: the sanitizer can follow 268 million blocks and barriers on one core")
    kind, headline, lines = _Report(finding, unit, arrays).parts()
    block, thread, _, lines_of_source = finding.access
    file, line = next(((unit.sources[label].name, line) for label, line in lines_of_source), (None, None))
    message = "\n".join([f"{kernel}: {headline}", *lines])
    return KernelFault(message, kind=kind, file=file, line=line, block=block, thread=thread)
