"""The declarations of namespaces and classes, and the names that each introduces."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from kernelkit._lang.metal.preprocessing import PACK
from kernelkit._lang.metal.stream import Stream
from kernelkit._lang.metal.vocabulary import SPACES
from kernelkit._lang.statements import declarations_in
from kernelkit._lang.tokens import is_name

# A `frame` is the opening or the closing of a namespace, a using-directive or a pragma: it is always kept.
Kind = Literal["frame", "function", "type", "alias", "variable", "assertion", "instance"]
CLASS_KEYS = ("struct", "class", "union", "enum")
_STAGES = ("kernel", "vertex", "fragment", "mesh", "object", "intersection")


@dataclass(eq=False)
class Declaration:
    """Numbers and ranges are places in the stream."""

    kind: Kind
    span: range  # with its semicolon
    scope: tuple[str, ...]  # the namespaces and classes that it stands in
    names: list[str] = field(default_factory=list)  # its own first; none for an operator
    name: int | None = None  # the token of a function's or a class's name, or of `operator`
    template: range | None = None  # inside the angle brackets of its template head
    start: int = 0  # the token after its template heads
    parameters: int | None = None  # the opening parenthesis
    body: int | None = None
    stage: str | None = None  # "kernel", for one
    members: list[Declaration] = field(default_factory=list)
    is_member: bool = False

    def with_members(self) -> Iterator[Declaration]:
        yield self
        for member in self.members:
            yield from member.with_members()


def declared_name(stream: Stream, span: range, typed: bool = False) -> int | None:
    """As `Syntax.declared_name`, which would take an address space for a type."""
    name = None
    for index in stream.walk_declaration(stream.before(span, "=", ":", "{")):
        text, previous, following = stream.texts[index], stream.texts[index - 1], stream.texts[index + 1]
        if text in SPACES or text == "coherent" or previous == "coherent":
            continue
        typed |= previous == ")" and stream.texts[stream.enclosing(index - 1) - 1] == "decltype"
        if text == "(":
            return declared_name(stream, stream.inside(index), True) if following in ("*", "&") else name
        if is_name(text) and typed and previous not in ("::", *CLASS_KEYS):
            name = index if following != "::" and (following != "<" or stream.closing(index + 1) == index + 1) else None
        elif text in ("*", "&", "&&"):
            name = None
        typed |= is_name(text) or text in _TYPE_WORDS
    return name


_TYPE_WORDS = {"void", "bool", "char", "short", "int", "long", "unsigned", "signed", "float", "auto", "*", "&", "..."}


def declarators(stream: Stream, span: range, typed: bool = False) -> list[tuple[int | None, range]]:
    """Each with its name. The first includes the type."""
    return [(declared_name(stream, piece, typed or n > 0), piece) for n, piece in enumerate(stream.split(span))]


def parameters_of(stream: Stream, opening: int) -> list[range]:
    inside = stream.inside(opening)
    return [] if stream.words(inside) == ["void"] else stream.split(inside)


def read_scope(stream: Stream, span: range, scope: tuple[str, ...] = (), in_class: bool = False) -> list[Declaration]:
    texts, found, end = stream.texts, [], span.start
    for statement in declarations_in(stream, span):
        while in_class and texts[statement.start] in ("public", "private", "protected"):
            statement = range(statement.start + 2, statement.stop)
        end = statement.stop + (texts[statement.stop] == ";")
        if not statement:
            continue
        opening = stream.enclosing(statement.stop - 1)
        is_linkage = texts[opening - 1].startswith('"') and texts[statement.start] == "extern"
        if texts[statement.stop - 1] == "}" and ("namespace" in stream.words(statement[:2]) or is_linkage):
            names = filter(is_name, stream.words(range(statement.start, opening)))
            found.append(Declaration("frame", range(statement.start, opening + 1), scope))
            found += read_scope(stream, stream.inside(opening), (*scope, *names))
            found.append(Declaration("frame", statement[-1:], scope))
        else:
            found.append(read_declaration(stream, range(statement.start, end), scope, in_class))
    if end < span.stop and texts[span.stop - 1] != ":":
        raise stream.error(span.stop - 1, "expected a ; after this declaration")
    return found


def read_declaration(stream: Stream, span: range, scope: tuple[str, ...], in_class: bool) -> Declaration:
    texts, found = stream.texts, Declaration("variable", span, scope, start=span.start, is_member=in_class)
    while (
        texts[found.start : found.start + 2] == ["template", "<"] and stream.closing(found.start + 1) > found.start + 1
    ):
        found.template = stream.inside(found.start + 1)
        found.start = stream.closing(found.start + 1) + 1
    rest = range(found.start, span.stop - (texts[span.stop - 1] == ";"))
    top = list(stream.walk_declaration(rest))
    words = [texts[index] for index in top]
    head = range(span.start, stream.before(rest, "(", "{", "=").stop - 1)
    marks = [*words[: words.index("(") if "(" in words else None], *(each.name for each in stream.attributes_in(head))]
    if not in_class and (words[:1] == ["template"] or "(" in words):
        # All but `kernel` are ordinary names elsewhere.
        found.stage = next((mark for mark in marks if mark in _STAGES and marks[-1:] != [mark]), None)
        found.stage = found.stage or next((a.name for a in stream.attributes_in(head) if a.name in _STAGES), None)
    if "{" in words[: words.index("(") if "(" in words else 0] and "=" not in words and words[-1] == "{":
        raise stream.error(stream.closing(top[words.index("{")]), "expected a ; after this declaration")
    if words[:2] == ["using", "namespace"] or words[:1] == [PACK]:
        found.kind = "frame"
    elif words[:1] == ["static_assert"]:
        found.kind = "assertion"
    elif words[:1] == ["template"] or words[:2] == ["extern", "template"]:
        found.kind = "instance"
        _read_function(stream, found, top, words)
    elif words[:1] in (["using"], ["namespace"]):
        found.kind, found.names = "alias", words[1:2] if "=" in words else words[-1:]
    elif "typedef" not in words and _is_function(stream, top, words):
        found.kind = "function"
        _read_function(stream, found, top, words)
    else:
        _read_data(stream, found, rest, top, words)
    return found


def _is_function(stream: Stream, top: list[int], words: list[str]) -> bool:
    if "operator" in words:
        return True
    first = next((n for n, word in enumerate(words) if word in ("(", "=", "{")), None)
    if first is None or words[first] != "(" or stream.texts[top[first] + 1] in ("*", "&"):
        return False
    # `constant float4 ones(1)` is a variable.
    is_constant = "constant" in words[:first] and {"*", "&"}.isdisjoint(words[:first])
    return words[-1] == "{" or not (is_constant or stream.texts[top[first] + 1][:1].isdigit())


def _read_function(stream: Stream, found: Declaration, top: list[int], words: list[str]) -> None:
    texts = stream.texts
    if "operator" in words:
        place = words.index("operator")
        if found.stage == "kernel":
            raise stream.error(top[place], "an operator cannot be a kernel")
        found.parameters = next((index for index in top[place + 2 :] if texts[index] == "("), None)
    else:
        opening = next((n for n, w in enumerate(words) if w == "(" and words[n - 1] != "coherent"), len(words))
        found.parameters = top[opening] if opening < len(words) else None
        place = opening - 1 - (words[opening - 1 : opening] == ["<"])
        if place < 0 or not is_name(words[place]):
            raise stream.error(top[max(place, 0)], "expected a function's name")
        found.names = [words[place]]
    found.name = top[place]
    # A member that is defined outside its class is needed whenever the class is.
    while place > 1 and words[place - 1] == "::":
        place -= 2 + (words[place - 2] == "<")
        found.names.append(words[place])
    found.body = top[-1] if words[-1] == "{" and found.parameters else None


def _read_data(stream: Stream, found: Declaration, rest: range, top: list[int], words: list[str]) -> None:
    texts = stream.texts
    found.kind = "alias" if "typedef" in words else "variable"
    key = next((n for n, word in enumerate(words) if word in (*CLASS_KEYS, "=")), None)
    is_definition = key is not None and words[key] != "=" and "{" in words and "=" not in words[: words.index("{")]
    if is_definition and words.index("{") < (key or 0):
        raise stream.error(top[words.index("{")], "expected parameters before this body")
    if key is not None and (is_definition or (key == 0 and sum(map(is_name, words)) == 1)):
        found.kind = "type"
        head = top[key : words.index("{") if is_definition else None]
        tags = [
            i for i in stream.walk_declaration(stream.before(range(head[0], head[-1] + 1), ":")) if is_name(texts[i])
        ]
        found.name, found.names = tags[-1] if tags else None, [texts[index] for index in reversed(tags)]
        if not is_definition:
            return
        found.body = top[words.index("{")]
        inside = stream.inside(found.body)
        if words[key] == "enum":
            found.names += [texts[each.start] for each in stream.split(inside)]
        else:
            found.members = read_scope(stream, inside, (*found.scope, *found.names[:1]), in_class=True)
        rest = range(inside.stop + 1, rest.stop)
    names = [name for name, _ in declarators(stream, rest, typed=found.kind == "type")]
    found.names += [texts[name] for name in names if name is not None]
    if not found.names and words[-1:] != ["{"]:
        # A specialisation of a variable template, or a static member's definition.
        found.names = [word for word in words[: words.index("=") if "=" in words else None] if is_name(word)][-1:]
