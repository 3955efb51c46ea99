"""A kernel's template parameters and parameters, taken apart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kernelkit._lang.metal.declarations import Declaration, declared_name, parameters_of
from kernelkit._lang.metal.positions import POSITIONS, components
from kernelkit._lang.metal.stream import Attribute, Stream
from kernelkit._lang.metal.vocabulary import SCALARS, SPACES
from kernelkit._lang.tokens import is_name

# `pointer` and `reference` take arrays; a `value` is a reference to constant memory, and takes a number or a struct.
Role = Literal["pointer", "reference", "value", "threadgroup", "position", "other"]
# These say what a parameter is bound to. Apple's compiler passes over attributes that it does not know.
_BINDINGS = ("buffer", "threadgroup", "texture", "sampler", "stage_in")


@dataclass(frozen=True)
class TemplateParameter:
    name: str
    is_type: bool
    is_pack: bool
    default: range | None


@dataclass(frozen=True)
class Parameter:
    role: Role
    span: range
    name: int | None  # its token
    label: str  # its name, or one made up
    attributes: dict[str, Attribute]
    is_const: bool  # of what it points or refers to
    position: str | None = None  # the attribute

    @property
    def is_buffer(self) -> bool:
        return self.role in ("pointer", "reference", "value")


@dataclass(frozen=True)
class Kernel:
    declaration: Declaration
    name: str  # qualified
    template: list[TemplateParameter]
    parameters: list[Parameter]
    attributes: dict[str, Attribute]

    @property
    def buffers(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.is_buffer]


def template_parameters(stream: Stream, declaration: Declaration) -> list[TemplateParameter]:
    found = []
    for span in stream.split(declaration.template or range(0)):
        declarator = stream.before(span, "=")
        words = [text for text in stream.words(declarator) if text != ">>"]
        is_type = words[:1] == ["template"] or (words[:1] in (["typename"], ["class"]) and "::" not in words)
        place = declared_name(stream, declarator)
        name = "" if place is None else stream.texts[place]
        if is_type:
            name = words[-1] if is_name(words[-1]) else ""
        default = range(declarator.stop + 1, span.stop) if declarator != span else None
        found.append(TemplateParameter(name, is_type, "..." in words, default))
    return found


def own_attributes(stream: Stream, declaration: Declaration) -> dict[str, Attribute]:
    """Those of a function itself, which stand before or after its parameters."""
    opening = declaration.parameters or declaration.span.stop - 1
    spans = [range(declaration.span.start, opening)]
    if declaration.parameters:
        spans.append(range(stream.closing(opening) + 1, declaration.body or declaration.span.stop - 1))
    return {attribute.name: attribute for span in spans for attribute in stream.attributes_in(span)}


def read_kernel(stream: Stream, declaration: Declaration, spelled_out: Callable[[str], list[str]]) -> Kernel:
    """`spelled_out` gives the words that a type alias stands for, and any other name as it is."""
    if declaration.parameters is None or declaration.name is None:
        raise stream.error(declaration.start, "only a function can be a kernel")
    if "void" not in stream.words(range(declaration.start, declaration.name)):
        raise stream.error(declaration.name, "a kernel returns void")
    spans = parameters_of(stream, declaration.parameters)
    return Kernel(
        declaration,
        "::".join([*declaration.scope, declaration.names[0]]),
        template_parameters(stream, declaration),
        [_parameter(stream, span, number, spelled_out) for number, span in enumerate(spans)],
        own_attributes(stream, declaration),
    )


def _parameter(stream: Stream, span: range, number: int, spelled_out: Callable[[str], list[str]]) -> Parameter:
    attributes = {attribute.name: attribute for attribute in stream.attributes_in(span)}
    span = stream.before(span, "=")
    name = declared_name(stream, span)
    label = f"arg{number}" if name is None else stream.texts[name]
    top = (stream.inside(i) if stream.texts[i] == "(" else [i] for i in stream.walk_declaration(span) if i != name)
    words = [word for group in top for index in group for word in spelled_out(stream.texts[index])]
    sigil = next((n for n in reversed(range(len(words))) if words[n] in ("*", "&")), None)
    if sigil is None and "[" in words:
        sigil = words.index("[")
    start = max((n + 1 for n, word in enumerate(words[:sigil]) if word == "*"), default=0)
    qualifiers = set(words[start:sigil])
    space = next(iter(SPACES & qualifiers), None)
    is_const = not qualifiers.isdisjoint(("const", "constant"))
    position = next((each for each in attributes if each in POSITIONS), None)
    role: Role = "other"
    if position:
        role = "position"
        has_axes = len(components(position, False)) > 1
        misfits = ("float", "half", "bool", "4") if has_axes else ("float", "half", "bool", "2", "3", "4")
        is_misfit = any(word.rstrip("234") in SCALARS and any(each in word for each in misfits) for word in words)
        if sigil is not None or is_misfit:
            wanted = "an integer or a vector of two or three" if has_axes else "an integer"
            raise stream.error(span.start, f"{label} is [[{position}]], and so {wanted}")
    elif sigil is not None:
        if space in (None, "thread"):
            raise stream.error(span.start, f"{label} needs an address space: device, constant or threadgroup")
        role = "pointer" if words[sigil] != "&" else "value" if space == "constant" else "reference"
        role = "threadgroup" if space == "threadgroup" else role
        expected = "threadgroup" if role == "threadgroup" else "buffer"
        if wrong := next((each for each in attributes if each in _BINDINGS and each != expected), None):
            raise stream.error(span.start, f"{label} is in {space} memory, and cannot be [[{wrong}]]")
    return Parameter(role, span, name, label, attributes, is_const, position)
