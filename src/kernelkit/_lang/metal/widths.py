"""Templates over a vector's width. clang deduces it as any integer type; `vec` here gives it only as an int."""

from __future__ import annotations

from kernelkit._lang.metal.declarations import Declaration, declared_name
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.stream import Stream


def _is_width(stream: Stream, index: int) -> bool:
    """Whether this token is the `N` of `vec<T, N>`."""
    if stream.texts[index - 1] != "," or stream.texts[index + 1] not in (">", ">>"):
        return False
    start = max(stream.enclosing(index), index - 100)
    openings = (place for place in range(index, start, -1) if stream.texts[place] == "<")
    opening = next((place for place in openings if stream.closing(place) == index + 1), 0)
    return stream.texts[opening - 1] in ("vec", "packed_vec")


def _deduced_part(stream: Stream, declaration: Declaration) -> range:
    if declaration.parameters is not None:
        return stream.inside(declaration.parameters)
    is_specialisation = declaration.name is not None and stream.texts[declaration.name + 1] == "<"
    return stream.inside((declaration.name or 0) + 1) if is_specialisation else range(0)


def deduce_widths_as_int(part: Part, edits: Edits) -> None:
    """Wherever else the parameter is used, it is cast back to its own type."""
    stream, texts = part.stream, part.stream.texts
    if part.words.isdisjoint(("vec", "packed_vec")):
        return
    for each in (each for each in part.everything if each.template and not each.stage):
        for parameter in stream.split(each.template or range(0)):
            name = declared_name(stream, parameter)
            if name is None or stream.words(range(parameter.start, name)) == ["int"]:
                continue
            if any(texts[index] == texts[name] and _is_width(stream, index) for index in _deduced_part(stream, each)):
                type_ = edits.render(range(parameter.start, name))
                edits.replace_all(range(parameter.start, name), "int")
                for index in range(name + 1, each.span.stop):
                    is_use = texts[index] == texts[name] and texts[index - 1] not in (".", "->", "::")
                    if is_use and not _is_width(stream, index):
                        edits.replace(index, f"(({type_}) {edits.current(index)})")
