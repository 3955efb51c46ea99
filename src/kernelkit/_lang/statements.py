"""The declarations of a scope, and the statements of a function's body."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from kernelkit._lang.syntax import Syntax


class Malformed(ValueError):
    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index  # of a token


@dataclass(frozen=True)
class Statement:
    kind: str  # its keyword; "{" for a compound, "case" for a label, ";" for an expression or a declaration
    span: range
    head: range | None = None  # inside the parentheses of a control statement
    parts: tuple[Statement, ...] = ()  # a loop's body, the branches of an `if`, a compound's statements


def declarations_in(syntax: Syntax, span: range) -> Iterator[range]:
    """Those of a namespace or a class, each with its body but without its semicolon."""
    texts = syntax.texts
    start, called, assigned, initializing = span.start, False, False, False
    for index in syntax.walk_declaration(span):
        text = texts[index]
        called |= text == "(" and not assigned
        assigned |= text == "=" and texts[index - 1] != "operator" and not called
        is_scope = text == "{" and ("namespace" in texts[start : start + 2] or texts[index - 1][-1:] == '"')
        initializing |= called and text == ":"
        # In a constructor's list of initialisers, braces after a name are not its body yet.
        is_body = text == "{" and called and not (initializing and texts[index - 1] not in (")", "}", "..."))
        if text == ";" or is_scope or is_body:
            stop = index if text == ";" else syntax.closing(index) + 1
            yield range(start, stop)
            start, called, assigned, initializing = syntax.closing(index) + 1, False, False, False


def parse_statement(syntax: Syntax, start: int) -> Statement:
    """Raises `Malformed`. A switch's label counts as one, any other as an expression's start."""
    texts = syntax.texts
    kind = texts[start]
    if kind == "{":
        parts, index, closing = [], start + 1, syntax.closing(start)
        while index < closing:
            parts.append(parse_statement(syntax, index))
            index = parts[-1].span.stop
        if index != closing:
            raise Malformed(closing, "a statement runs past its block")
        return Statement(kind, range(start, closing + 1), None, tuple(parts))
    if kind == "do":
        body = parse_statement(syntax, start + 1)
        head = _parenthesised(syntax, body.span.stop + 1)
        return Statement(kind, range(start, head.stop + 2), head, (body,))
    if kind in ("if", "for", "while", "switch"):
        head = _parenthesised(syntax, start + 1 + (texts[start + 1] == "constexpr"))
        parts = [parse_statement(syntax, head.stop + 1)]
        if kind == "if" and texts[parts[0].span.stop] == "else":
            parts.append(parse_statement(syntax, parts[0].span.stop + 1))
        return Statement(kind, range(start, parts[-1].span.stop), head, tuple(parts))
    is_label = kind in ("case", "default")
    end = syntax.before(range(start, len(texts) - 1), ";", "}", *[":"] * is_label).stop
    if texts[end] != (":" if is_label else ";"):
        raise Malformed(end - 1, f"expected a {':' if is_label else ';'}")
    return Statement("case" if is_label else ";", range(start, end + 1))


def _parenthesised(syntax: Syntax, opening: int) -> range:
    if syntax.texts[opening : opening + 1] != ["("] or syntax.closing(opening) == opening:
        raise Malformed(opening - 1, "expected parentheses")
    return syntax.inside(opening)
