"""A kernel of PTX source. Its signature is compiled as CUDA, and must agree with what the PTX declares."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from kernelkit._backends import base
from kernelkit._lang import ptx, types
from kernelkit._lang.unit import Unit, UnitKernel, labelled
from kernelkit._runtime import cache
from kernelkit._runtime.recipe import Build, Recipe
from kernelkit._runtime.specialization import Selection
from kernelkit.errors import ArgumentError, CompileError, KernelNotFound, UnsupportedError


def _disagreement(declared: types.Type, actual: ptx.Parameter) -> bool:
    if (declared.size, declared.align) != (actual.size, actual.align):
        return True
    # A half is passed as bits of any kind.
    is_float = isinstance(declared, types.Scalar) and declared.element in ("float32", "float64")
    return (
        declared.size > 2 and isinstance(declared, types.Scalar | types.Pointer) and actual.is_float is (not is_float)
    )


class PtxRecipe(Recipe):
    @cached_property
    def _entries(self) -> dict[str, ptx.Routine]:
        return {name: each for name, each in ptx.routines(self.code.source.text).items() if each.is_kernel}

    @cached_property
    def _declared(self) -> list[str]:
        return self.code.declarations.recipe(Selection(None)).names()

    def names(self) -> list[str]:
        return list(self._entries)

    @cached_property
    def name(self) -> str:
        wanted, entries = self.selection.name, list(self._entries)
        if wanted in entries or (wanted is None and len(entries) == 1):
            return wanted or entries[0]
        fitting = [e for e in entries if any(ptx.is_entry_of(e, n) for n in ([wanted] if wanted else self._declared))]
        if len(fitting) != 1:
            listing = f"its kernels are {', '.join(entries)}" if entries else "it has no .entry"
            problem = f"has no single kernel {wanted!r}" if wanted else "needs the name of a kernel"
            raise KernelNotFound(f"{self.code.source.name} {problem}; {listing}")
        return fitting[0]

    def _declaration(self) -> str:
        fitting = [name for name in self._declared if ptx.is_entry_of(self.name, name)]
        if not fitting and ptx.ANY_NAME not in self._declared:
            raise ArgumentError(f"signature= declares {', '.join(self._declared) or 'nothing'}, but not {self.name}")
        return fitting[0] if fitting else ptx.ANY_NAME

    def extended(self, values: Mapping[str, object]) -> tuple[Selection, dict[str, str]]:
        raise UnsupportedError(f"{self.name}: PTX is compiled already, and cannot be specialised")

    def open_signature(self) -> None:
        return None

    def deducible(self, compiler: base.Compiler) -> dict[str, list[int]]:
        return {}

    def type_for(self, dtype: str) -> str:
        raise ArgumentError("PTX has no templates")

    def build(self, compiler: base.Compiler, deduced: Mapping[str, str], may_overlap: bool = False) -> Build:
        self.code.check_language(compiler)
        source, kernels = self.code.source, tuple(UnitKernel(name, "", (), False) for name in self._entries)
        unit = Unit(source.text, (), kernels, (), (), (), {}, frozenset(), frozenset(), labelled([source]), is_ptx=True)
        built = cache.build(compiler, unit, self.code.settings.options)
        parameters = self.code.declarations.recipe(Selection(self._declaration())).build(compiler, {}).kernel.parameters
        self._check(parameters)
        kernel = built.artifact.kernels[self.names().index(self.name)]._replace(parameters=parameters)
        return Build(unit, built, kernel, self.name, {}, set())

    def _check(self, parameters: list[tuple[str, types.Description]]) -> None:
        actual, file = self._entries[self.name].parameters, self.code.source.name
        if len(parameters) != len(actual):
            counts = f"signature= has {len(parameters)} parameters, but the PTX has {len(actual)}"
            raise CompileError(f"{self.name}: {counts}", file=file)
        for (name, description), theirs in zip(parameters, actual, strict=True):
            if _disagreement(type_ := types.parse_type(description), theirs):
                ours = f"{name!r} as {type_}, of {type_.size} bytes"
                raise CompileError(
                    f"{self.name}: signature= declares {ours}, but the PTX has `{theirs.text}`", file=file
                )
