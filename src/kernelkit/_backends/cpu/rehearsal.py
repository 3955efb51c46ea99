"""Builds a kernel's rehearsal, which tells whether a block would touch memory just as an earlier one did.

It takes a kernel whose every access is a subscript, and none of whose addresses or branches depend on what it reads.
The tokens show the first and the compiler the second. See include/cpu/sanitizer/rehearsal.h.
"""

from __future__ import annotations

import re
from typing import Any

from kernelkit._backends import base
from kernelkit._backends.cpu.assembly import Needs
from kernelkit._backends.cpu.build import Build
from kernelkit._backends.cpu.preprocessed import Preprocessed
from kernelkit._backends.cpu.rewrite import Form, Rewriter
from kernelkit._backends.cpu.toolchain import Toolchain
from kernelkit._backends.cpu.watched_source import declared_names, statement_around
from kernelkit._lang.syntax import Syntax
from kernelkit._lang.tokens import apply_edits, is_name
from kernelkit._lang.unit import Unit
from kernelkit._lang.uses import may_be_unary
from kernelkit.errors import UnsupportedError

_MOST_SUBSCRIPTS = 256  # as in abi.h
# These keep the sums in registers, also where a branch skips their update, and the loops fit to be vectorised.
_GCC_FLAGS = ["-fallow-store-data-races", "-fno-tree-pre"]
_OTHER_ACCESS = re.compile(
    r"->|new|delete|volatile|(__)?asm(__)?|__trap|__brkpt|fail|printf|malloc|free|alloca|clock(64)?|__isShared|__kk_read"
    r"|\w*atomic\w*|__(ld|st)\w\w?|mem(cpy|set)\w*|__builtin_(mem|alloca)\w*|\w*(sincos|frexp|modf|remquo)\w*|r?normf?"
    r"|simdgroup_\w+|__threadfence\w*"
)
_BEFORE_AN_EXPRESSION = {"return", "else", "do", "case", "sizeof"}


def _has_no_left_operand(syntax: Syntax, index: int) -> bool:
    previous = syntax.texts[index - 1]
    if previous.isidentifier() and previous not in _BEFORE_AN_EXPRESSION:
        return False
    return syntax.texts[index + 1] not in (")", ">") and may_be_unary(syntax, index)


def _touches_memory_otherwise(syntax: Syntax, index: int) -> bool:
    texts, text = syntax.texts, syntax.texts[index]
    if text == "*":
        return _has_no_left_operand(syntax, index)
    if text in ("&", "&&"):
        binds = is_name(texts[index + 1]) and texts[index + 2] in ("=", ":", "{", *"(" * (text == "&"))
        return binds or texts[index + 1] in ("[", ")", ">", "operator") or _has_no_left_operand(syntax, index)
    if text == "for":
        return ";" not in syntax.words(syntax.inside(index + 1))
    if text == "__shared__":
        names = declared_names(syntax, statement_around(syntax, index))
        return not names or any(texts[name + 1] != "[" for name in names)
    return bool(_OTHER_ACCESS.fullmatch(text))


def _start_of_operand(syntax: Syntax, bracket: int) -> int | None:
    """Of what a subscript applies to. None if the bracket is part of a declaration, or no subscript."""
    texts, index = syntax.texts, bracket - 1
    while True:
        if texts[index] in ("]", ")"):
            opening = syntax.enclosing(index)
            before = texts[opening - 1]
            if before == ">":
                index = next((i - 1 for i in range(opening - 2, 0, -1) if syntax.closing(i) == opening - 1), opening)
                if index == opening:
                    return opening
                break
            if not (is_name(before) or before == "]"):
                return opening if texts[opening] == "(" else None
            index = opening - 1
        elif not is_name(texts[index]):
            return None
        elif texts[index - 1] in (".", "::"):
            index -= 2
        else:
            break
    previous = texts[index - 1]
    follows_type = previous.isidentifier() and previous not in _BEFORE_AN_EXPRESSION
    return None if follows_type or index in declared_names(syntax, statement_around(syntax, index)) else index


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
            self._is_suitable.append(not any(_touches_memory_otherwise(syntax, index) for index in tokens))
            brackets.update(index for index in tokens if self._is_suitable[-1] and syntax.texts[index] == "[")
        before: dict[int, str] = {}
        for bracket in sorted(brackets):
            if (start := _start_of_operand(syntax, bracket)) is not None:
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
