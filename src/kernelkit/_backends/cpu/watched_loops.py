"""Gives innermost loops checks that g++ can optimise. They are in include/cpu/sanitizer/subscripts.h.

Its own checks of indices and alignment stay opaque until after it has vectorised, even where they cannot fail. So a
loop whose every access is a subscript moves into a lambda that is exempt from them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from kernelkit._backends.cpu.preprocessed import Preprocessed
from kernelkit._backends.cpu.subscripts import start_of_operand, touches_memory_otherwise
from kernelkit._lang.statements import Malformed, parse_statement
from kernelkit._lang.syntax import Syntax
from kernelkit._lang.tokens import Edit, apply_edits
from kernelkit._lang.uses import ASSIGNMENTS, STEPS

_EXEMPT = ' ::__kk::sanitizer::run([&]() __attribute__((always_inline, no_sanitize("alignment,bounds-strict"))) { for'
# Inner loops, and what would mean something else in a lambda.
_UNSUITABLE = {"for", "while", "return", "goto", "case", "default", "decltype", "static", "__func__", "__FUNCTION__"}


def _plain_operand(syntax: Syntax, bracket: int) -> str:
    """Its text, if it can be evaluated twice and the index is one value; else none."""
    start, index = start_of_operand(syntax, bracket), syntax.inside(bracket)
    if start is None or len(syntax.split(index)) != 1 or syntax.texts[index.start] == "{":
        return ""
    words = syntax.words(range(start, bracket))
    return " ".join(words) if {"(", *STEPS, *ASSIGNMENTS}.isdisjoint(words) else ""


def _edits_of_loop(text: Preprocessed, loop: range) -> Iterator[Edit]:
    syntax, texts = text.syntax, text.syntax.texts
    if not _UNSUITABLE.isdisjoint(texts[loop.start + 1 : loop.stop]):
        return
    operands = {index: _plain_operand(syntax, index) for index in loop if texts[index] == "["}
    if not operands or not all(operands.values()) or any(touches_memory_otherwise(syntax, index) for index in loop):
        return
    yield text.replacing(loop.start, _EXEMPT)
    for bracket, operand in operands.items():
        closing = syntax.closing(bracket)
        is_followed, element = int(texts[closing + 1] == "["), " ".join([operand, *texts[bracket : closing + 1]])
        check = f"::__kk::sanitizer::checked<{is_followed}, __alignof__({element})>"
        yield text.replacing(bracket, f"[{check}({operand}, ")
        yield text.replacing(closing, ")]")
    yield text.replacing(loop[-1], texts[loop[-1]] + " });")


def with_own_checks(text: Preprocessed) -> str:
    edits: list[Edit] = []
    for start in text.occurrences("for"):
        with suppress(Malformed):
            edits += _edits_of_loop(text, parse_statement(text.syntax, start).span)
    return apply_edits(text.whole, edits)
