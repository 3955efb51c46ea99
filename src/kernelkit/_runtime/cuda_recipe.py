"""A kernel of CUDA source, which compilers read as it is."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from kernelkit._backends import base
from kernelkit._lang import types
from kernelkit._lang.document import Document
from kernelkit._lang.outline import KernelDeclaration
from kernelkit._lang.tokens import Edit
from kernelkit._lang.unit import Unit
from kernelkit._runtime import cache, dtypes, specialization
from kernelkit._runtime.recipe import Build, Recipe
from kernelkit.errors import ArgumentError, CompileError


class CudaRecipe(Recipe):
    @property
    def name(self) -> str:
        return self.code.document().find(self.selection.name).name

    def names(self) -> list[str]:
        return list(self.code.document().definitions)

    def extended(self, values: Mapping[str, object]) -> tuple[specialization.Selection, dict[str, str]]:
        return specialization.extend(self.selection, self.code.document(), values)

    def open_signature(self) -> types.Signature | None:
        document = self.code.document()
        declaration = document.find(self.selection.name)
        try:
            specialization.template_arguments(self.selection, document, declaration, {})
            if not specialization.deducible(self.selection, declaration):
                return None
        except ArgumentError:
            pass
        free = (p for p in declaration.parameters if p.name not in self.selection.scalars)
        return types.Signature(types.Parameter(p.name, p.type, p.writable) for p in free)

    def deducible(self, compiler: base.Compiler) -> dict[str, list[int]]:
        return specialization.deducible(self.selection, self.code.document(compiler).find(self.selection.name))

    def type_for(self, dtype: str) -> str:
        if dtype not in dtypes.CXX_TYPES:
            raise ArgumentError(f"no C++ type follows from {dtype}; give it with .specialize()")
        return dtypes.CXX_TYPES[dtype]

    def build(self, compiler: base.Compiler, deduced: Mapping[str, str], may_overlap: bool = False) -> Build:
        selection, options = self.selection, self.code.settings.options
        document = self.code.document(compiler)
        declaration = document.find(selection.name)
        arguments, edits = specialization.template_arguments(selection, document, declaration, deduced)
        is_shared = self.in_shared_module and not declaration.template
        kernels = document.plain_kernels if is_shared else [(declaration, arguments)]
        unit, *fallback = self._units(document, kernels, edits)
        try:
            built = cache.build(compiler, unit, options)
        except CompileError:
            if not fallback:
                raise
            built = cache.build(compiler, unit := fallback[0], options)
        return Build(
            unit,
            built,
            built.artifact.kernels[kernels.index((declaration, arguments))],
            declaration.name + re.sub(r"[\w:]*__kk_default_.*::__kk_it", "...", arguments),
            document.outline.variables,
            document.outline.variables_for(declaration.name),
        )

    def _units(
        self, document: Document, kernels: list[tuple[KernelDeclaration, str]], edits: list[Edit]
    ) -> Iterator[Unit]:
        """Not every fixed scalar can be `constexpr`: not a half, nor one that is passed by reference."""
        if not self.selection.scalars:
            yield document.unit(kernels, edits)
            return
        for constant in (True, False):
            yield document.unit(
                kernels, edits + specialization.scalar_edits(self.selection, document, kernels[0][0], constant)
            )
