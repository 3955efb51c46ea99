"""How one kernel of a source becomes compiled code. Each language has its own way."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kernelkit.errors import UnsupportedError

if TYPE_CHECKING:
    from kernelkit._backends import base
    from kernelkit._lang.outline import DeclaredVariable
    from kernelkit._lang.types import Signature
    from kernelkit._lang.unit import Unit
    from kernelkit._runtime.cache import Built
    from kernelkit._runtime.code import Code
    from kernelkit._runtime.specialization import Selection


class Build(NamedTuple):
    unit: Unit
    built: Built
    kernel: base.CompiledKernel
    name: str
    variables: Mapping[str, DeclaredVariable]  # of the module
    used_variables: set[str]
    unlisted: frozenset[str] = frozenset()  # the compiled parameters that take no argument, besides fixed ones
    references: frozenset[str] = frozenset()  # const pointers to one thing, which may be given as a value

    def check_supported(self, target: str) -> None:
        if self.kernel.unsupported:
            raise UnsupportedError(f"{self.name} cannot run on {target}: it uses {self.kernel.unsupported}")


class Recipe(ABC):
    def __init__(self, code: Code, selection: Selection, in_shared_module: bool) -> None:
        self.code, self.selection, self.in_shared_module = code, selection, in_shared_module

    @property
    @abstractmethod
    def name(self) -> str:
        """The kernel's full name. Raises KernelNotFound."""

    @abstractmethod
    def names(self) -> list[str]:
        """Of all the source's kernels."""

    @abstractmethod
    def extended(self, values: Mapping[str, object]) -> tuple[Selection, dict[str, str]]:
        """The selection with these values fixed, and those among them that are macros."""

    @abstractmethod
    def open_signature(self) -> Signature | None:
        """The parameters as they are written, if a template parameter still lacks a value."""

    @abstractmethod
    def deducible(self, compiler: base.Compiler) -> dict[str, list[int]]:
        """The open type parameters that are used as `T*`, each with the positions of those arguments."""

    @abstractmethod
    def type_for(self, dtype: str) -> str:
        """Raises an ArgumentError if the language has none."""

    @abstractmethod
    def build(self, compiler: base.Compiler, deduced: Mapping[str, str], may_overlap: bool = False) -> Build: ...

    def listed(self, arguments: Sequence[object]) -> Sequence[object]:
        """Without those that were given for parameters which have left the list."""
        return arguments
