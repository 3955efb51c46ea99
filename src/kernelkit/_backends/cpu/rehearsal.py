"""Builds a kernel's rehearsal, which tells whether a block would touch memory just as an earlier one did.

It takes a kernel whose every access can be counted, and none of whose addresses or branches depend on what it reads.
The tokens show the first and the compiler the second. See include/cpu/sanitizer/rehearsal.h.
"""

from __future__ import annotations

from typing import Any

from kernelkit._backends import base
from kernelkit._backends.cpu import tallying
from kernelkit._backends.cpu.assembly import Needs
from kernelkit._backends.cpu.build import Build
from kernelkit._backends.cpu.preprocessed import Preprocessed
from kernelkit._backends.cpu.rewrite import Form, Rewriter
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
        outline, changes = text.outline, set[tallying.Change]()
        for kernel in self.unit.kernels:
            own = [each.span for each in outline.kernels if each.name == kernel.name]
            tokens = {index for span in own for part in (span, *outline.spans_behind(span)) for index in part}
            try:
                changes |= set(tallying.changes_for(text.syntax, tokens))
                self._is_suitable.append(True)
            except tallying.Unsuitable:
                self._is_suitable.append(False)
        spellings, self._subscripts = tallying.applied(text.syntax, changes)
        if self._subscripts > _MOST_SUBSCRIPTS or not any(self._is_suitable):
            raise UnsupportedError("it touches memory in too many places, or in ways that cannot be counted")
        edits = [text.replacing(index, spelling) for index, spelling in spellings.items()]
        return super().compile(Preprocessed(apply_edits(text.whole, edits), self.unit))

    def details(self, index: int, form: Form, needs: Needs) -> dict[str, Any]:
        is_faithful = self._is_suitable[index] and form != "fiber" and not needs.marks
        return super().details(index, form, needs) | {"subscripts": self._subscripts if is_faithful else None}
