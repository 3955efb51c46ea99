"""The statements of a function's body."""

from __future__ import annotations

from dataclasses import dataclass

from kernelkit._lang.syntax import Syntax


@dataclass(frozen=True)
class Statement:
    kind: str  # its keyword; "{" for a compound statement, and ";" for an expression or a declaration
    span: range
    head: range | None = None  # inside the parentheses of a control statement
    parts: tuple[Statement, ...] = ()  # a loop's body, the branches of an `if`, a compound's statements


def parse_statement(syntax: Syntax, start: int) -> Statement:
    """Raises ValueError for what is no statement. A label counts as the start of an expression."""
    texts = syntax.texts
    kind = texts[start]
    if kind == "{":
        parts, index, closing = [], start + 1, syntax.closing(start)
        while index < closing:
            parts.append(parse_statement(syntax, index))
            index = parts[-1].span.stop
        if index != closing:
            raise ValueError("a statement runs past its block")
        return Statement(kind, range(start, closing + 1), None, tuple(parts))
    if kind == "do":
        body = parse_statement(syntax, start + 1)
        head = _parenthesised(syntax, body.span.stop + 1)
        return Statement(kind, range(start, head.stop + 2), head, (body,))
    if kind in ("if", "for", "while", "switch"):
        head = _parenthesised(syntax, start + 1 + (texts[start + 1] == "constexpr"))
        # The labels of a switch are not taken apart.
        is_opaque = kind == "switch" and texts[head.stop + 1] == "{"
        if is_opaque:
            return Statement(kind, range(start, syntax.closing(head.stop + 1) + 1), head)
        parts = [parse_statement(syntax, head.stop + 1)]
        if kind == "if" and texts[parts[0].span.stop] == "else":
            parts.append(parse_statement(syntax, parts[0].span.stop + 1))
        return Statement(kind, range(start, parts[-1].span.stop), head, tuple(parts))
    end = syntax.before(range(start, len(texts) - 1), ";", "}").stop
    if texts[end] != ";":
        raise ValueError("a statement has no end")
    return Statement(";", range(start, end + 1))


def _parenthesised(syntax: Syntax, opening: int) -> range:
    if syntax.texts[opening : opening + 1] != ["("] or syntax.closing(opening) == opening:
        raise ValueError("expected parentheses")
    return syntax.inside(opening)
