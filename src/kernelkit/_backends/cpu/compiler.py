"""The CPU's compiler. Every host array brings this module in, so the work is imported only when it is due."""

from __future__ import annotations

import platform
from typing import TYPE_CHECKING

from kernelkit._backends import base
from kernelkit._backends.cpu.toolchain import find_toolchain, processor

if TYPE_CHECKING:
    from kernelkit._lang.unit import Unit

MOST_THREADS = 1024
MACROS = base.SM_90_MACROS | {"__KERNELKIT_CPU__": "1"}


class CpuCompiler(base.Compiler):
    languages = ("cuda",)
    target = "cpu"
    macros = MACROS

    def version(self) -> str:
        return find_toolchain().version

    def own_flags(self, options: base.Options) -> tuple[str, ...]:
        return options.cpu_flags

    def identity(self, unit: Unit) -> object:
        from kernelkit._lang.includes import digest_of_headers

        return find_toolchain().identity, platform.machine(), processor(), digest_of_headers(unit, "std", "cpu")

    def compile(self, unit: Unit, options: base.Options) -> base.Artifact:
        from kernelkit._backends.cpu.build import build

        return build(unit, options)


class SanitizingCompiler(CpuCompiler):
    def identity(self, unit: Unit) -> object:
        return super().identity(unit), "sanitized"

    def compile(self, unit: Unit, options: base.Options) -> base.Artifact:
        from kernelkit._backends.cpu.build import build
        from kernelkit._backends.cpu.sanitized_build import SanitizedBuild

        return build(unit, options, SanitizedBuild)


class RehearsingCompiler(CpuCompiler):
    def identity(self, unit: Unit) -> object:
        return super().identity(unit), "rehearsal"

    def compile(self, unit: Unit, options: base.Options) -> base.Artifact:
        from kernelkit._backends.cpu.build import build
        from kernelkit._backends.cpu.rehearsal import RehearsalBuild

        return build(unit, options, RehearsalBuild)
