"""What Apple's compiler takes beyond C++, mostly from C and GNU C, and NVRTC or g++ does not."""

from __future__ import annotations

from kernelkit._lang.metal.declarations import Declaration
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.stream import Stream


def _untranslatable(stream: Stream, index: int) -> str | None:
    texts = stream.texts
    text, previous, following = texts[index], texts[index - 1], texts[index + 1]
    if text == "?" and following == ":":
        return "?: without its middle operand"
    if text == "case" and "..." in stream.words(stream.before(range(index, len(stream.tokens)), ":", ";")):
        return "a range of cases"
    if text == "{" and previous == "(" and texts[stream.closing(index) - 1] == ";":
        return "statements inside an expression"
    is_designator = text == "[" and previous in ("{", ",") and texts[stream.closing(index) + 1] == "="
    if is_designator and "..." not in stream.words(stream.inside(index)):
        return "an initialiser that names an element's index"
    return None


def refuse_extensions(part: Part) -> None:
    stream = part.stream
    for index in part.places(("?", "case", "{", "[")):
        if feature := _untranslatable(stream, index):
            raise stream.refusal(index, feature)
    for field in (each for each in part.everything if each.is_member and each.kind == "variable"):
        words = stream.words(field.span)
        if "static" not in words and (words[-3:] == ["[", "]", ";"] or words[-4:] == ["[", "0", "]", ";"]):
            raise stream.refusal(field.start, "a member that is an array of no length; give it the length 1")


def rewrite_compound_literals(part: Part, edits: Edits) -> None:
    """`(T){a, b}`"""
    stream, texts = part.stream, part.stream.texts
    for braces in part.places(["{"]):
        opening = stream.enclosing(braces - 1)
        if texts[braces - 1] != ")" or opening == braces - 2 or texts[opening - 2] == "operator":
            continue
        previous = texts[opening - 1]
        follows_operand = previous.isidentifier() or previous in (")", "]") or stream.list_opening(opening - 1)
        if previous in ("return", "else") or not follows_operand:
            edits.replace(opening, "(_Named<")
            edits.replace(braces - 1, ">")
            edits.append(stream.closing(braces), ")")


def excuse_constexpr(part: Part, edits: Edits, gone: list[Declaration]) -> None:
    """Apple's compiler takes a constexpr function that can never give a constant; g++ only if it is a template."""
    stream = part.stream
    for each in part.functions:
        is_constexpr = "constexpr" in stream.words(range(each.start, each.name or 0))
        if is_constexpr and each.body is not None and not each.template and each not in gone:
            edits.append(each.body, " __KK_MAYBE_CONSTANT {")
            edits.append(stream.closing(each.body), "}")


def order_designators(part: Part, edits: Edits) -> None:
    """`{.b = 1, .a = 2}` gets the order of the fields, if all classes that have them agree on it."""
    stream, texts = part.stream, part.stream.texts
    lists = [index for index in part.places(["{"]) if texts[index + 1] == "."]
    classes = (each for each in part.everything if each.members and lists)
    orders = [[name for member in each.members for name in member.names] for each in classes]
    for opening in reversed(lists):
        pieces = stream.split(stream.inside(opening))
        names = [texts[piece.start + 1] for piece in pieces if texts[piece.start] == "."]
        found = {tuple(sorted(names, key=order.index)) for order in orders if set(names) <= set(order)}
        if len(set(names)) < len(pieces) or not found or tuple(names) in found:
            continue
        if len(found) > 1:
            raise stream.refusal(opening, "these initialisers out of their fields' order")
        taken = {name: edits.take(piece) for name, piece in zip(names, pieces, strict=True)}
        for name, piece in zip(found.pop(), pieces, strict=True):
            edits.replace(piece.start, taken[name])
