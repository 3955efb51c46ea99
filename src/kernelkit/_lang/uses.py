"""Whether a function only reads a variable's value, as far as tokens show it. In doubt, it does more."""

from __future__ import annotations

from typing import Protocol

from kernelkit._lang.syntax import Syntax
from kernelkit._lang.tokens import is_name

ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})
STEPS = ("++", "--")
_PART_OF_A_TYPE = ("*", "&", "&&", "::", "<", ">", ">>", ",", "(", ")", "[", "]")
_DECLARES = ("int", "unsigned", "long", "float", "double", "bool", "auto", "size_t")
_CONTROL = ("if", "while", "switch", "for", "sizeof")


class Code(Protocol):
    @property
    def syntax(self) -> Syntax: ...

    def takes_only_values(self, function: str) -> bool: ...


def may_be_unary(syntax: Syntax, index: int) -> bool:
    """Whether an operator may have no left operand: after a `)`, unless that plainly ends no cast."""
    texts, previous = syntax.texts, syntax.texts[index - 1]
    if previous != ")":
        return not (is_name(previous) or previous[:1].isdigit() or previous == "]")
    opening = syntax.enclosing(index - 1)
    could_be_type = all(
        texts[i].isidentifier() or texts[i] in _PART_OF_A_TYPE for i in syntax.walk(range(opening + 1, index - 1))
    )
    return texts[opening - 1] in _CONTROL[:-1] or (could_be_type and not is_name(texts[opening - 1]))


def end_of_members(syntax: Syntax, index: int) -> int:
    """The token after a name and the `.member`s that follow it."""
    index += 1
    while syntax.texts[index] == ".":
        index += 2
    return index


def occurrences(syntax: Syntax, span: range, name: str) -> list[int]:
    texts = syntax.texts
    return [index for index in span if texts[index] == name and texts[index - 1] not in (".", "->", "::", *_DECLARES)]


def _takes_values(code: Code, opening: int) -> bool:
    """Whether the bracket belongs to a call that cannot bind a reference to its arguments and keep or write it."""
    syntax, texts = code.syntax, code.syntax.texts
    callee = opening - 1
    if texts[callee] == ">":
        callee = next(
            (i - 1 for i in range(callee, max(callee - 64, 0), -1) if syntax.closing(i) == opening - 1 != i), 0
        )
    if texts[opening] == "{" or texts[callee - 1] in (".", "->") or texts[callee] in (")", "]"):
        return False
    return not is_name(texts[callee]) or code.takes_only_values(texts[callee])


def is_only_read(code: Code, first: int, after: int) -> bool:
    """Of the expression from `first` up to `after`, which may stand for the variable itself."""
    syntax, texts = code.syntax, code.syntax.texts
    before, following = texts[first - 1], texts[after]
    if following in ("[", "->"):
        return True
    if following in (*STEPS, "(") or before in STEPS or (following in ASSIGNMENTS and before != "*"):
        return False
    if (before == "&" and may_be_unary(syntax, first - 1)) or (before == ")" and texts[first - 2] in ("&", "&&")):
        return False
    if before == "=" and texts[first - 3] in ("&", "&&"):
        return False  # binds a reference
    if before not in ("(", "{", ",", "?", ":") or following not in (")", "}", ",", ":"):
        return True  # an operand, or a value to be stored
    opening = syntax.enclosing(first)
    is_group = texts[opening] == "(" and not (texts[opening - 1].isidentifier() or texts[opening - 1] == ">")
    is_cast = texts[opening - 1] == ">" and texts[opening - 2] in ("&", "&&")
    if is_group or is_cast:
        return not is_cast and is_only_read(code, opening, end_of_members(syntax, syntax.closing(opening)))
    return texts[opening] == "[" or _takes_values(code, opening)


def may_change(code: Code, span: range, name: str) -> bool:
    """Whether `span` may write the variable, or get hold of its address."""
    syntax = code.syntax
    uses = occurrences(syntax, span, name)
    return not all(is_only_read(code, index, end_of_members(syntax, index)) for index in uses)
