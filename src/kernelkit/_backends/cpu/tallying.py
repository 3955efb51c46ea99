"""Rewrites a kernel's accesses into those of include/cpu/sanitizer/rehearsal.h, which only count.

Tokens can mislead: a `*` may multiply, and a `(name)` may be a cast. Each rewrite is chosen so that a wrong guess fails
to compile. A kernel may take the address of an array's element, but of no variable: a rehearsal drops what is stored
through a pointer, and only array elements are then known to be unknown.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from kernelkit._backends.cpu.indirection import hides_an_access
from kernelkit._backends.cpu.subscripts import start_of_operand, touches_memory_otherwise
from kernelkit._backends.cpu.watched_source import declared_names, statement_around
from kernelkit._lang.syntax import Syntax
from kernelkit._lang.tokens import is_name
from kernelkit._lang.uses import STEPS

Role = Literal["counted", "bounded", "fetched", "ignored"]  # as in rehearsal.h

_NAMESPACE = "::__kk::rehearsal::"
# These reach the one element that their first argument points to.
_ACCESSOR = re.compile(
    r"atomic(Add|Sub|Min|Max|And|Or|Xor|Inc|Dec|Exch)(_block|_system)?|atomic_fetch_[a-z]+_explicit"
    r"|__ld(g|ca|cs|lu)|__st(cs|cg|wb|wt)"
)
_ATOMIC_TYPE = re.compile(r"atomic(_(u?int|float|ulong))?")
_LITERAL = re.compile(r"""\d.*|.*["']|true|false""")
_BEFORE_A_TYPE = {"typename", "class", "struct", "const", "volatile"}
# These let a variable read what was stored in an array.
_ALIASING = {"union", "this", "__builtin_bit_cast"}


class Unsuitable(Exception):
    """The kernel may touch memory in a way that cannot be counted."""


class Change(NamedTuple):
    span: range
    before: str  # `{}` stands for the number and role of a site
    after: str
    dropped: range = range(0)


def _end_of_postfixes(syntax: Syntax, index: int) -> int:
    texts = syntax.texts
    while True:
        if texts[index] in ("(", "[") or (texts[index] == "<" and texts[syntax.closing(index) + 1] == "("):
            index = syntax.closing(index) + 1
        elif texts[index] in (".", "->", "::"):
            index += 2
        elif texts[index] in STEPS:
            index += 1
        else:
            return index


def _is_cast(syntax: Syntax, opening: int) -> bool:
    closing = syntax.closing(opening)
    return syntax.texts[closing - 1] == "*" or syntax.texts[closing + 1].isidentifier()


def _end_of_operand(syntax: Syntax, index: int) -> int:
    """The token after the operand of a prefix operator, which starts at `index`."""
    texts = syntax.texts
    while texts[index] in ("*", "&", "::", *STEPS) or (texts[index] == "(" and _is_cast(syntax, index)):
        index = syntax.closing(index) + 1
    if texts[index] != "(" and not texts[index].isidentifier():
        raise Unsuitable
    return _end_of_postfixes(syntax, syntax.closing(index) + 1)


def _addressed_subscript(syntax: Syntax, operand: range) -> int:
    """The bracket of `a[i]`, `a[i].x` or `(a[i])`."""
    texts, last = syntax.texts, operand[-1]
    while texts[last - 1] == ".":
        last -= 2
    if texts[last] == ")" and syntax.enclosing(last) == operand.start:
        inner = syntax.inside(operand.start)
        if _end_of_operand(syntax, inner.start) == inner.stop:
            return _addressed_subscript(syntax, inner)
    if texts[last] != "]" or start_of_operand(syntax, syntax.enclosing(last)) != operand.start:
        raise Unsuitable
    return syntax.enclosing(last)


def _declares_a_variable(syntax: Syntax, index: int) -> bool:
    texts, statement = syntax.texts, statement_around(syntax, index)
    if texts[statement.start] in ("typedef", "using") or texts[index - 1] in _BEFORE_A_TYPE:
        return False
    is_parameter = texts[index - 1].isidentifier() and texts[index + 1] in ("=", ",", ")")
    return is_parameter or index in declared_names(syntax, statement)


def _is_a_factor(syntax: Syntax, opening: int) -> bool:
    """Whether a bracket is no cast, since it ends with a variable, and no condition either."""
    texts = syntax.texts
    if texts[opening - 1].isidentifier() and texts[opening - 1] != "return":
        return False
    name = next(text for text in reversed(texts[opening : syntax.closing(opening)]) if text != ")")
    return is_name(name) and any(
        texts[index] == name and _declares_a_variable(syntax, index) for index in range(opening)
    )


def _change_at(syntax: Syntax, index: int) -> Change | None:
    """For a token that reaches memory and is no subscript. `&` has been dealt with."""
    texts, text, itself = syntax.texts, syntax.texts[index], range(index, index + 1)
    if text == "*" and texts[index - 1] == ")" and _is_a_factor(syntax, opening := syntax.enclosing(index - 1)):
        return Change(range(opening, index), "(", ")")  # which no type can stand in
    if text == "*":
        return Change(range(index, _end_of_operand(syntax, index + 1)), f"({_NAMESPACE}site<{{}}> | ", ")[0]", itself)
    if text == "->" and (start := start_of_operand(syntax, index)) is not None:
        return Change(range(start, index + 1), f"({_NAMESPACE}site<{{}}> | ", ")[0].", itself)
    if _ACCESSOR.fullmatch(text) and texts[index + 1] == "(":
        start = index
        while texts[start - 1] == "::":
            start -= 1 + is_name(texts[start - 2])
        return Change(name := range(start, index + 1), f" {_NAMESPACE}access<{{}}>", "", name)
    if _ATOMIC_TYPE.fullmatch(text):
        return None
    raise Unsuitable


def changes_for(syntax: Syntax, tokens: set[int]) -> Iterator[Change]:
    """Raises Unsuitable."""
    texts, addressed = syntax.texts, set[int]()
    for index in sorted(tokens):
        if texts[index] in _ALIASING or hides_an_access(syntax, index):
            raise Unsuitable
        if texts[index] == "[":
            if texts[index - 1] in ("auto", "}", *STEPS) or _LITERAL.fullmatch(texts[index - 1]):
                raise Unsuitable
            if (start := start_of_operand(syntax, index)) is not None:
                tag = "untouched" if index in addressed else "site<{}>"
                yield Change(range(start, index), f"({_NAMESPACE}{tag} | ", ")")
        elif not touches_memory_otherwise(syntax, index):
            continue
        elif texts[index] == "&":
            operand = range(index + 1, _end_of_operand(syntax, index + 1))
            addressed.add(_addressed_subscript(syntax, operand))
            yield Change(range(index, operand.stop), " __builtin_addressof(", ")", range(index, index + 1))
        elif change := _change_at(syntax, index):
            yield change


def notes_of_passes(syntax: Syntax, tokens: set[int]) -> Iterator[Change]:
    """Keep each loop in the compiled code, and so whatever decides how often it runs."""
    texts, note = syntax.texts, f" if ({_NAMESPACE}note_pass()) {{}} else "
    for index in tokens:
        last = syntax.closing(index + 1) if texts[index] in ("for", "while") else index
        # An empty statement may be the end of a `do`.
        if texts[index] in ("do", "for") or (texts[index] == "while" and texts[last + 1] != ";"):
            yield Change(range(last, last + 1), "", note)
        elif texts[index] == "while":
            yield Change(range(index + 1, index + 2), "", f"{_NAMESPACE}note_pass(), ")


def applied(syntax: Syntax, changes: set[Change], role_of: Callable[[int], Role]) -> tuple[dict[int, str], int]:
    """The new text of each token that changes, and the number of sites."""
    before, after, sites = defaultdict[int, str](str), defaultdict[int, str](str), 0
    dropped = {index for change in changes for index in change.dropped}
    for change in sorted(changes, key=lambda each: (len(each.span), each.span.start)):
        before[change.span[0]] = change.before.format(f"{sites}, {_NAMESPACE}{role_of(sites)}") + before[change.span[0]]
        after[change.span[-1]] += change.after
        sites += "{}" in change.before
    changed, texts = {*before, *after, *dropped}, syntax.texts
    return {index: before[index] + texts[index] * (index not in dropped) + after[index] for index in changed}, sites
