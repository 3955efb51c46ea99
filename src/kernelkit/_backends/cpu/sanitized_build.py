"""Builds a kernel whose every access to memory calls a hook of include/cpu/sanitizer/hooks.cpp."""

from __future__ import annotations

import logging
import re
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from kernelkit._backends import base
from kernelkit._backends.cpu import watched_assembly, watched_loops, watched_source
from kernelkit._backends.cpu.assembly import Needs
from kernelkit._backends.cpu.build import LINK_FLAGS, Build, entry_name
from kernelkit._backends.cpu.preprocessed import Preprocessed
from kernelkit._backends.cpu.rewrite import Form, Rewriter
from kernelkit._backends.cpu.toolchain import IS_X86, CompilerFailure, Toolchain
from kernelkit._lang.unit import Unit

_log = logging.getLogger("kernelkit")

_GCC_FLAGS = [
    *("-g1", "-fsanitize=bounds-strict,alignment", "-fno-aggressive-loop-optimizations"),
    # These would add accesses that the source does not make.
    *("-fno-tree-loop-im", "-fno-hoist-adjacent-loads", "-fno-tree-cselim"),
    # And these would give two accesses one line.
    *("-fno-crossjumping", "-fno-tree-tail-merge", "-fno-code-hoisting", "-fno-ipa-icf"),
    # A read that moves under a branch is made by some blocks only, which a rehearsal would not show.
    "-fno-tree-sink",
]
_CLANG_FLAGS = [
    "-gline-tables-only",
    # Past the driver, since zig's drops them.
    *("-Xclang", "-fsanitize=array-bounds,alignment", "-Xclang", "-fsanitize-recover=array-bounds,alignment"),
    *("-mllvm", "-tsan-instrument-read-before-write", "-mllvm", "-enable-tail-merge=false"),
    *("-mllvm", "-simplifycfg-sink-common=false", "-mllvm", "-simplifycfg-hoist-common=false"),
    *("-mllvm", "-instcombine-code-sinking=false", "-mllvm", "-unswitch-threshold=0"),
    # Its `flatten` goes one call deep, and a local array that a call can reach gets a hook for each access.
    *("-mllvm", "-inline-threshold=10000", "-mllvm", "-inlinehint-threshold=10000"),
]

# A kernel that cannot be cut into loops fails so, with or without the checks of watched_loops.py.
_NOT_FROM_OUR_CHECKS = re.compile(r"error: (static assertion failed|.*(read-only|discards qualifiers))")


@cache
def _compiled_hooks(toolchain: Toolchain) -> bytes:
    """They take longer than most kernels do."""
    with tempfile.TemporaryDirectory(prefix="kernelkit-") as directory:
        source = str(Build.headers / "sanitizer" / "hooks.cpp")
        switches = ["-std=c++17", "-fno-stack-protector", *["-fcf-protection=none"] * IS_X86]
        toolchain.run([*LINK_FLAGS, *switches, "-c", source, "-o", "hooks.o"], directory)
        return Path(directory, "hooks.o").read_bytes()


class SanitizedBuild(Build):
    is_always_instrumented = True

    def __init__(self, toolchain: Toolchain, unit: Unit, options: base.Options, directory: str) -> None:
        super().__init__(toolchain, unit, options._replace(optimize=True, debug=False), directory)
        self.flags += ["-D__KERNELKIT_SANITIZE__", "-gdwarf-4", "-fno-optimize-sibling-calls"]
        self.flags += _CLANG_FLAGS if toolchain.is_clang else _GCC_FLAGS
        self._details: dict[str, Any] = {}

    def compile(self, text: Preprocessed) -> tuple[Rewriter, list[Form], list[Needs], bytes]:
        try:
            return self._compile_watched(text, is_cautious=False)
        except CompilerFailure as failure:
            _log.debug("sanitized without margins around local arrays: %s", failure)
            return self._compile_watched(text, is_cautious=True)

    def _compile_watched(
        self, text: Preprocessed, is_cautious: bool
    ) -> tuple[Rewriter, list[Form], list[Needs], bytes]:
        source = watched_source.watched(text, is_cautious)
        return super().compile(Preprocessed(source, self.unit))

    def assemble(self, source: str, instrumented: bool) -> None:
        faster = source if self.toolchain.is_clang else watched_loops.with_own_checks(Preprocessed(source, self.unit))
        try:
            super().assemble(faster, instrumented)
        except CompilerFailure as failure:
            if faster == source or _NOT_FROM_OUR_CHECKS.search(str(failure)):
                raise
            _log.debug("sanitized with the compiler's checks in all loops: %s", failure)
            super().assemble(source, instrumented)

    def rewriter(self, text: Preprocessed) -> Rewriter:
        return Rewriter(text, self.unit, notes_returns=True)

    def sources_to_link(self, instrumented: bool) -> list[str]:
        text, entries = self.read("kernels.s").decode("latin-1"), list(map(entry_name, range(len(self.unit.kernels))))
        watched = watched_assembly.watch(text, entries)
        self.write("watched.s", watched.assembly, "latin-1")
        self.write("locator.cpp", watched.locator)
        Path(self.directory, "hooks.o").write_bytes(_compiled_hooks(self.toolchain))
        self._details["thread_locals"] = watched.variables
        return ["watched.s", "locator.cpp", "hooks.o"]

    def details(self, index: int, form: Form, needs: Needs) -> dict[str, Any]:
        return super().details(index, form, needs) | self._details | {"has_fences": "fences" in needs.marks}
