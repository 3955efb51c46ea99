"""Finds the subscripts among tokens, and whatever else may reach memory."""

from __future__ import annotations

import re

from kernelkit._backends.cpu.watched_source import declared_names, statement_around
from kernelkit._lang.syntax import Syntax
from kernelkit._lang.tokens import is_name
from kernelkit._lang.uses import may_be_unary

_OTHER_ACCESS = re.compile(
    r"->|new|delete|volatile|(__)?asm(__)?|__trap|__brkpt|fail|printf|malloc|free|alloca|clock(64)?|__isShared|__kk_read"
    r"|\w*atomic\w*|__(ld|st)\w\w?|mem(cpy|set)\w*|__builtin_(mem|alloca)\w*|\w*(sincos|frexp|modf|remquo)\w*|r?normf?"
    r"|simdgroup_\w+|__threadfence\w*"
    # What follows one of these looks like a declaration.
    r"|(and|x?or|not)(_eq)?|bitand|bitor|compl"
)
_BEFORE_AN_EXPRESSION = {"return", "else", "do", "case", "sizeof"}


def _has_no_left_operand(syntax: Syntax, index: int) -> bool:
    previous = syntax.texts[index - 1]
    if previous.isidentifier() and previous not in _BEFORE_AN_EXPRESSION:
        return False
    return syntax.texts[index + 1] not in (")", ">") and may_be_unary(syntax, index)


def touches_memory_otherwise(syntax: Syntax, index: int) -> bool:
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


def start_of_operand(syntax: Syntax, bracket: int) -> int | None:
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
            if not (is_name(before) or before == "]" or (before, texts[opening]) == (")", "[")):
                return opening if texts[opening] == "(" else None
            index = opening - 1
        elif not is_name(texts[index]):
            return None
        elif texts[index - 1] in (".", "->", "::"):
            index -= 2
        else:
            break
    previous = texts[index - 1]
    follows_type = previous.isidentifier() and previous not in _BEFORE_AN_EXPRESSION
    return None if follows_type or index in declared_names(syntax, statement_around(syntax, index)) else index
