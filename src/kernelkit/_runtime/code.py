"""A source with its options, as each compiler sees it. What compiling needs is imported when it is needed."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from kernelkit import _environment
from kernelkit._backends import base
from kernelkit._lang.source import Source
from kernelkit._runtime import devices
from kernelkit._runtime.options import Settings, macros_in
from kernelkit.errors import UnsupportedError

if TYPE_CHECKING:
    from kernelkit._lang.document import Document
    from kernelkit._runtime.metal_code import MetalCode
    from kernelkit._runtime.modules import Modules
    from kernelkit._runtime.recipe import Recipe
    from kernelkit._runtime.specialization import Selection


class Code:
    def __init__(self, source: Source, settings: Settings, is_program: bool, modules: Modules | None = None) -> None:
        self.source = source
        self.settings = settings
        self._is_program = is_program
        self._modules = [] if modules is None else [modules]
        self._documents: list[tuple[Mapping[str, str], Document]] = []
        self._metal: dict[base.Compiler | None, MetalCode] = {}

    @property
    def modules(self) -> Modules:
        """Shared with every specialisation."""
        if not self._modules:
            from kernelkit._runtime.modules import Modules

            # Of those that racing threads append, all use the first.
            self._modules.append(Modules(host_writes_variables=self._is_program))
        return self._modules[0]

    def with_macros(self, macros: Mapping[str, str]) -> Code:
        if not macros:
            return self
        defines = dict(sorted({**self.settings.defines, **macros}.items()))
        return Code(self.source, self.settings._replace(defines=defines), self._is_program, self.modules)

    def suits(self, compiler: base.Compiler) -> bool:
        """Metal is translated for a compiler that takes CUDA."""
        language = self.settings.language
        return language in compiler.languages or (language == "metal" and "cuda" in compiler.languages)

    def default_device(self, for_use: bool = False) -> devices.Device:
        """The usual one; but if nobody chose that and it does not take the language, the best that does."""
        usual = devices.device_to_use(None) if for_use else devices.device(None)
        if self.suits(usual._backend.compiler) or _environment.default_device():
            return usual
        return next((each for each in devices.devices() if self.suits(each._backend.compiler)), usual)

    def check_language(self, compiler: base.Compiler | None) -> None:
        if compiler and not self.suits(compiler):
            name = {"cuda": "CUDA", "metal": "Metal", "ptx": "PTX"}[self.settings.language]
            raise UnsupportedError(f"{name} source cannot run on {compiler.target}")

    @cached_property
    def declarations(self) -> Code:
        """The `signature` of PTX, as CUDA source. The flags are the assembler's."""
        from kernelkit._lang.ptx import as_cuda

        settings = Settings("cuda", self.settings.defines, self.settings.include_dirs, base.Options())
        return Code(Source(as_cuda(self.settings.signature or ""), "<signature>"), settings, is_program=False)

    def recipe(self, selection: Selection, in_shared_module: bool = False) -> Recipe:
        if self.settings.language == "metal":
            from kernelkit._runtime.metal_recipe import MetalRecipe

            return MetalRecipe(self, selection, in_shared_module)
        if self.settings.language == "ptx":
            from kernelkit._runtime.ptx_recipe import PtxRecipe

            return PtxRecipe(self, selection, in_shared_module)
        from kernelkit._runtime.cuda_recipe import CudaRecipe

        return CudaRecipe(self, selection, in_shared_module)

    def metal(self, compiler: base.Compiler | None = None) -> MetalCode:
        """With no compiler, as the translator reads it."""
        from kernelkit._runtime.metal_code import MetalCode

        self.check_language(compiler)
        reader = compiler if compiler and "metal" in compiler.languages else None
        if reader not in self._metal:
            self._metal.setdefault(reader, MetalCode(self.source, self.settings, reader))
        return self._metal[reader]

    def document(self, compiler: base.Compiler | None = None) -> Document:
        """With no compiler, as for an sm_90 card. Compilers share one unless the source tells them apart."""
        from kernelkit._lang.document import Document

        options = self.settings.options
        self.check_language(compiler)
        macros = {**base.SM_90_MACROS, **macros_in(options.flags)}
        if compiler:
            macros = {**compiler.macros, **macros_in(compiler.own_flags(options))}
        for other, document in self._documents:
            differing = {name for name, _ in other.items() ^ macros.items()}
            if differing.isdisjoint(document.words):
                return document
        document = Document(self.source, self.settings.include_dirs, macros, self.settings.defines)
        self._documents.append((macros, document))
        return document
