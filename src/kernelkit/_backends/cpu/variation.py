"""How values vary among a block's threads, as far as tokens show it. In doubt, a value varies freely."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass

from kernelkit._lang.syntax import ATTRIBUTES, Syntax
from kernelkit._lang.tokens import KEYWORDS, is_name
from kernelkit._lang.uses import ASSIGNMENTS, STEPS, may_be_unary, occurrences

_SCALAR_WORD = re.compile(
    r"const|auto|bool|char|short|int|long|unsigned|signed|float|double|__restrict__"
    r"|size_t|ptrdiff_t|uint|ushort|ulong|uchar|u?int(8|16|32|64)_t"
)
_BLOCK_START = r"(blockIdx\.x\*[\w.]+|[\w.]+\*blockIdx\.x)"
_USUAL_INDEX = re.compile(rf"{_BLOCK_START}\+threadIdx\.x|threadIdx\.x\+{_BLOCK_START}")
_HARMLESS_KEYWORDS = {"true", "false", "nullptr", "sizeof", "static_cast", "reinterpret_cast"}
_HARMLESS_CALLS = {"min", "max", "sizeof"}
_READS_OR_WRITES = {"[", "->", "{", *STEPS, *ASSIGNMENTS}


class Variation(enum.IntEnum):
    UNIFORM = 0  # the same for all threads
    POSITIONAL = 1  # follows from the thread's position, and so can be computed again anywhere
    FREE = 2


class Unsuitable(Exception):
    """The kernel has to run on fibers."""


@dataclass(frozen=True)
class Name:
    variation: Variation
    changes: bool = False  # a uniform variable that is assigned to while others are in scope
    binding: str = ""  # declares it inside a loop over the threads
    mentions: frozenset[str] = frozenset()  # the names that its binding needs
    guarded: bool = False  # declared outside the loops without const, and so to be captured as const
    is_block: bool = False  # a cooperative group for the whole block
    origin: int = 0  # tells variables of one name apart


@dataclass(frozen=True)
class Declarator:
    name: str
    origin: int
    text: str  # a whole declaration of this name alone
    const_text: str
    initializer: range | None
    is_scalar: bool
    is_const: bool


def variation_of(syntax: Syntax, span: range, names: Mapping[str, Name]) -> Variation:
    """Of an expression. One that touches memory or calls anything unknown is free."""
    texts, result = syntax.texts, Variation.UNIFORM
    for index in span:
        text, following = texts[index], texts[index + 1]
        is_type = text == "*" and following in (")", ">")
        if text in _READS_OR_WRITES or (text in ("*", "&") and not is_type and may_be_unary(syntax, index)):
            return Variation.FREE
        if not text.isidentifier() or _SCALAR_WORD.fullmatch(text) or text in _HARMLESS_KEYWORDS:
            continue
        if following == "(":
            if text not in _HARMLESS_CALLS or text in names or texts[index - 1] in (".", "::"):
                return Variation.FREE
        elif texts[index - 1] != ".":
            if text not in names or "::" in (texts[index - 1], following):
                return Variation.FREE
            result = max(result, names[text].variation)
    return result


def declarators(syntax: Syntax, span: range) -> list[Declarator] | None:
    """Of a declaration without its semicolon; None for an expression."""
    texts = syntax.texts
    pieces = syntax.split(span)
    first = syntax.declared_name(syntax.before(pieces[0], "(", "[", "{")) if pieces else None
    before = [texts[index] for index in syntax.walk(range(span.start, first or span.start))]
    if (
        first is None
        or not ATTRIBUTES.isdisjoint(before)
        or not all(text.isidentifier() or text in ("::", "<", "*", "&", "&&") for text in before)
    ):
        _refuse_if_ambiguous(syntax, span)
        return None
    if before[0] in ("*", "&", "return", "delete", "new", "__asm__", "__asm"):
        return None
    specifiers = syntax.before(range(span.start, first), "*", "&", "&&")
    pieces[0] = range(specifiers.stop, pieces[0].stop)
    return [_declarator(syntax, specifiers, piece) for piece in pieces]


def _refuse_if_ambiguous(syntax: Syntax, span: range) -> None:
    """A declaration that was taken for an expression would end with its loop."""
    words = [syntax.texts[index] for index in syntax.walk(span)]
    if words[:1] == ["["] or not ATTRIBUTES.isdisjoint(words):
        raise Unsuitable
    starts_as_type = words[:1] and words[0] in KEYWORDS
    if starts_as_type and words[0] not in ("return", "delete", "asm") and not words[0].endswith("_cast"):
        raise Unsuitable
    opening = next((index for index in syntax.walk(span) if syntax.texts[index] == "("), None)
    if opening is None or not is_name(syntax.texts[opening - 1]):
        return
    if syntax.texts[opening + 1] in ("*", "&") and syntax.texts[syntax.closing(opening) + 1] in ("[", "(", "="):
        raise Unsuitable  # `T (*rows)[4]`


def _declarator(syntax: Syntax, specifiers: range, piece: range) -> Declarator:
    texts = syntax.texts
    name = next((index for index in piece if texts[index] not in ("*", "const", "__restrict__")), piece.start)
    type_words = syntax.words(specifiers) + texts[piece.start : name]
    mentions_itself = occurrences(syntax, range(name + 1, piece.stop), texts[name])
    if not is_name(texts[name]) or mentions_itself or {"volatile", *ATTRIBUTES}.intersection(type_words):
        raise Unsuitable
    value = syntax.before(piece, "=").stop
    initializer = range(value + 1, piece.stop) if value < piece.stop else None
    is_pointer = "*" in texts[piece.start : name]
    is_const = texts[name - 1] == "const" if is_pointer else "const" in type_words
    head, rest = " ".join(type_words), syntax.spell(range(name, piece.stop))
    usual = _USUAL_INDEX.fullmatch("".join(syntax.words(initializer or range(0))))
    if usual and type_words in (["int"], ["const", "int"]):
        # Compilers lose sight of a stride that passes through unsigned arithmetic. `| 0` rules out floats.
        rest = f"{texts[name]} = int({usual[1] or usual[2]} | 0) + int(threadIdx.x)"
    return Declarator(
        name=texts[name],
        origin=name,
        text=f"{head} {rest};",
        const_text=f"{head}{' const' * (not is_const)} {rest};",
        initializer=initializer,
        is_scalar=value == name + 1 and (is_pointer or all(map(_SCALAR_WORD.fullmatch, type_words))),
        is_const=is_const,
    )
