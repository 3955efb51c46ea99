"""What a compiler is given: self-contained text, and the names to describe."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelkit._lang.metal.catalog import Interface
from kernelkit._lang.source import Source

HEADER_FOLDER = "kernelkit_headers"
TRAILER_NAME = "<kernelkit>"  # of the text that follows the source
DESIGNATORS = "{.name =}"  # among a translation's words if it has such initialisers, which are C++20
UNFUSED = "contract(off)"  # likewise, if a pragma forbids fusing products and sums


class UnitKernel(NamedTuple):
    name: str  # qualified
    template_arguments: str  # with its angle brackets, or empty
    parameter_names: tuple[str, ...]
    has_pack: bool  # the last parameter stands for any number of them

    @property
    def expression(self) -> str:
        return self.name + self.template_arguments

    def names_for(self, count: int) -> list[str]:
        """The declared names are used only where their number agrees with the compiler's."""
        names = list(self.parameter_names)
        if self.has_pack:
            pack = names.pop() or "args"
            names += [f"{pack}{index}" for index in range(count - len(names))]
        return [(names[index] if len(names) == count else "") or f"arg{index}" for index in range(count)]


@dataclass(frozen=True)
class Unit:
    """Its `repr` covers all that decides the compiler's output, and so makes the cache key."""

    text: str
    headers: tuple[tuple[str, str], ...]  # by the names that the text now includes them under
    kernels: tuple[UnitKernel, ...]
    variables: tuple[str, ...]
    fields: tuple[str, ...]  # the names to look for in structs
    shadowed_fields: tuple[str, ...]  # those that are macros too
    struct_fields: dict[str, list[list[str]]]
    # These follow from the text.
    words: frozenset[str] = field(repr=False)  # every distinct token
    system_headers: frozenset[str] = field(repr=False)
    sources: dict[str, Source] = field(repr=False)  # by the names that `#line` gives them
    metal: Interface | None = None  # of the one kernel, if the source was Metal
    is_ptx: bool = False


def labelled(sources: Iterable[Source]) -> dict[str, Source]:
    """Each under a label of its own."""
    found: dict[str, Source] = {}
    for source in sources:
        label = source.label
        while label in found or label == TRAILER_NAME:
            label += "_"
        found[label] = source
    return found
