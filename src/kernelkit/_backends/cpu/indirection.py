"""Finds code that could use an element differently in two blocks, though both name it alike.

A rehearsal counts `p[i]` where it is written. A method of that element, or a reference to it, reads or writes it later,
with nothing to count. That is safe only if no branch lies between the two.
"""

from __future__ import annotations

import re
from itertools import pairwise

from kernelkit._backends.cpu.watched_source import statement_around
from kernelkit._lang.syntax import Syntax

_BRANCHES = {"if", "switch", "for", "while", "?", "&&", "||"}
_BEFORE_A_CONDITION = {"if", "constexpr", "switch", "for", "while"}
_AFTER_PARAMETERS = {"{", "->", ":", "[", "&", "&&"}  # or a word, such as `const`
_STARTS_NO_OPERAND = {",", ";", "...", "=", "{", "__restrict__", "__restrict", "__attribute__"}
_ACCESS = {"public", "protected", "private"}
_LIBRARY_ALIAS = re.compile(r"(const_|add_[lr]value_)?reference(_t)?")


def _is_in_method(syntax: Syntax, index: int) -> bool:
    """Of a class, or defined with a qualified name. A static one has no members to reach."""
    texts, is_in_function = syntax.texts, False
    while (index := syntax.enclosing(index)) >= 0:
        if texts[index] != "{":
            continue
        start = index
        while texts[start - 1] not in (";", "{", "}", ""):
            start = syntax.enclosing(start - 1) if texts[start - 1] == ")" else start - 1
        head = [texts[each] for each in syntax.walk_declaration(range(start, index))]
        if "(" not in head:
            if is_in_function and not {"struct", "class"}.isdisjoint(head):
                return True
        elif "::" in head[: head.index("(")][-2:] or ("::", "operator") in pairwise(head):
            return True
        else:
            is_in_function = "static" not in head
    return False


def _function_after(syntax: Syntax, opening: int) -> range | None:
    """What follows a list of parameters, to the end of the body. None if the bracket opens no such list."""
    texts, start = syntax.texts, syntax.closing(opening) + 1
    if texts[opening] != "(" or texts[opening - 1] in _BEFORE_A_CONDITION:
        return None
    if texts[start] not in _AFTER_PARAMETERS and not texts[start].isidentifier():
        return None
    # Braces may also initialise members, before the body.
    for index in syntax.walk(range(start, len(texts) - 1)):
        if texts[index] in (";", ")", "]", "}"):
            break
        if texts[index] == "{" and texts[syntax.closing(index) + 1] not in (",", "{"):
            return range(start, syntax.closing(index))
    return range(start, index) if "{" in texts[start:index] else None


def _is_declared(syntax: Syntax, index: int) -> bool:
    """Of `Type& name;`. An expression of that form would do nothing."""
    texts, statement = syntax.texts, statement_around(syntax, index)
    words = [texts[each] for each in syntax.walk_declaration(range(statement.start, index))]
    is_type = all(word.isidentifier() or word in ("::", "<", "*", ",") for word in words) and set(words) - {"*"}
    follows_label = texts[statement.start - 1] == ":" and texts[statement.start - 2] not in _ACCESS
    is_statement = texts[syntax.enclosing(index)] in ("{", "") and not follows_label
    return bool(is_type) and is_statement and "return" not in words and texts[syntax.before(statement, "}").stop] == ";"


def _is_reference_past_a_branch(syntax: Syntax, index: int) -> bool:
    if (function := _function_after(syntax, syntax.enclosing(index))) is not None:
        return not _BRANCHES.isdisjoint(syntax.words(function))
    return syntax.texts[index + 1] in _STARTS_NO_OPERAND or _is_declared(syntax, index)


def hides_an_access(syntax: Syntax, index: int) -> bool:
    texts, text = syntax.texts, syntax.texts[index]
    if text in ("&", "&&") and _is_reference_past_a_branch(syntax, index):
        return True
    if text == "decltype":  # of anything but a name, it may be a reference
        return texts[index + 2] == "auto" or texts[index + 3] != ")"
    if _LIBRARY_ALIAS.fullmatch(text):
        return texts[index - 1] == "::" or texts[index + 1] == "<"
    return text in _BRANCHES and _is_in_method(syntax, index)
