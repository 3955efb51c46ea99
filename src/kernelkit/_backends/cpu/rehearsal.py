"""Builds a kernel's rehearsal, which tells whether a block would touch memory just as an earlier one did.

It takes a kernel whose every access is a subscript, and none of whose addresses or branches depend on what it reads.
The tokens show the first and the compiler the second. See include/cpu/sanitizer/rehearsal.h.
"""

from __future__ import annotations

from typing import Any

from kernelkit._backends import base
from kernelkit._backends.cpu.assembly import Needs
from kernelkit._backends.cpu.build import Build
from kernelkit._backends.cpu.preprocessed import Preprocessed
from kernelkit._backends.cpu.rewrite import Form, Rewriter
from kernelkit._backends.cpu.subscripts import start_of_operand, touches_memory_otherwise
from kernelkit._backends.cpu.toolchain import Toolchain
from kernelkit._lang.tokens import apply_edits
from kernelkit._lang.unit import Unit
from kernelkit.errors import UnsupportedError

_MOST_SUBSCRIPTS = 256  # as in abi.h
# These keep the sums in registers, also where a branch skips their update, and the loops fit to be vectorised.
_GCC_FLAGS = ["-fallow-store-data-races", "-fno-tree-pre"]


class RehearsalBuild(Build):
    def __init__(self, toolchain: Toolchain, unit: Unit, options: base.Options, directory: str) -> None:
        super().__init__(toolchain, unit, options._replace(optimize=True, debug=False), directory)
        self.flags += ["-D__KERNELKIT_REHEARSE__", *([] if toolchain.is_clang else _GCC_FLAGS)]
        self._is_suitable: list[bool] = []
        self._subscripts = 0

    def compile(self, text: Preprocessed) -> tuple[Rewriter, list[Form], list[Needs], bytes]:
        syntax, outline, brackets = text.syntax, text.outline, set[int]()
        for kernel in self.unit.kernels:
            own = [each.span for each in outline.kernels if each.name == kernel.name]
            tokens = [index for span in own for part in (span, *outline.spans_behind(span)) for index in part]
            self._is_suitable.append(not any(touches_memory_otherwise(syntax, index) for index in tokens))
            brackets.update(index for index in tokens if self._is_suitable[-1] and syntax.texts[index] == "[")
        before: dict[int, str] = {}
        for bracket in sorted(brackets):
            if (start := start_of_operand(syntax, bracket)) is not None:
                before[start] = f"(::__kk::rehearsal::site<{self._subscripts}> | {before.get(start, '')}"
                before[bracket] = ")"
                self._subscripts += 1
        if self._subscripts > _MOST_SUBSCRIPTS or not any(self._is_suitable):
            raise UnsupportedError("it touches memory other than by a few subscripts")
        edits = [text.replacing(index, addition + syntax.texts[index]) for index, addition in before.items()]
        return super().compile(Preprocessed(apply_edits(text.whole, edits), self.unit))

    def details(self, index: int, form: Form, needs: Needs) -> dict[str, Any]:
        is_faithful = self._is_suitable[index] and form != "fiber" and not needs.marks
        return super().details(index, form, needs) | {"subscripts": self._subscripts if is_faithful else None}
