"""Turns a kernel into a `__global__` function: its buffers stay parameters, and all else becomes a variable."""

from __future__ import annotations

from collections.abc import Mapping

from kernelkit._lang.metal import positions
from kernelkit._lang.metal.catalog import Interface
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.kernels import Kernel, Parameter
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.stream import Stream
from kernelkit._lang.metal.vocabulary import SPACES
from kernelkit._lang.uses import occurrences

_POSITION_VECTORS = frozenset({"uint2", "uint3", "ushort2", "ushort3"})
_SCALAR_WORDS = {"const", "uint", "ushort", "unsigned", "int", "short", "uint32_t", "uint16_t"}


def _component_uses(stream: Stream, kernel: Kernel, parameter: Parameter) -> list[int] | None:
    """The mentions of a position vector, if each only picks one component."""
    texts, words = stream.texts, [word for word in stream.words(parameter.span) if word != "const"]
    if not parameter.position or len(words) != 2 or words[0] not in _POSITION_VECTORS:
        return None
    body, axes = stream.inside(kernel.declaration.body or 0), ("x", "y", "z")[: int(words[0][-1])]
    uses = [index for index in body if texts[index] == parameter.label and texts[index - 1] not in (".", "->", "::")]
    is_plain = all(texts[index + 1] == "." and texts[index + 2] in axes and texts[index + 3] != "." for index in uses)
    return uses if is_plain and len(positions.components(parameter.position, False)) == 3 else None


def split_positions(part: Part, edits: Edits, kernels: list[Kernel]) -> None:
    """Scalars need no header, and the CPU can tell that they follow from a thread's position."""
    split = set[int]()
    for kernel in kernels:
        for parameter in kernel.parameters:
            if (uses := _component_uses(part.stream, kernel, parameter)) is not None:
                split.update(parameter.span)
                for index in uses:
                    edits.replace_all(range(index, index + 3), f"{parameter.label}__{part.stream.texts[index + 2]}")
    needed = {part.stream.texts[index] for index in part.places(_POSITION_VECTORS) if index not in split}
    part.words -= _POSITION_VECTORS - needed - part.outside_words


class Entry:
    def __init__(self, kernel: Kernel, edits: Edits, interface: Interface, in_warps: bool) -> None:
        self.kernel, self.edits, self.interface, self.in_warps = kernel, edits, interface, in_warps
        self.stream, self.texts = edits.stream, edits.stream.texts

    def _sigil(self, parameter: Parameter) -> int | None:
        """The `*` or `&` right before the name, apart from qualifiers; None in any less plain declarator."""
        end = parameter.span.stop if parameter.name is None else parameter.name
        found = [
            index for index in self.stream.walk(range(parameter.span.start, end)) if self.texts[index] in ("*", "&")
        ]
        return found[-1] if found and end + 1 >= parameter.span.stop else None

    def _type(self, parameter: Parameter) -> str:
        words, span = self.stream.words(parameter.span), parameter.span
        if "&" in words:
            # A qualified reference would match no specialisation for references.
            self.edits.erase(i for i in span[words.index("&") :] if self.texts[i].startswith("__restrict"))
        text = self.edits.render(span, without=parameter.name)
        is_array = parameter.name is not None and self.texts[parameter.name + 1] == "["
        return f"_Decayed<{text}>" if is_array else text

    def _name(self, parameter: Parameter) -> str:
        return f"__kk_{parameter.label}" if parameter.name is None else self.edits.current(parameter.name)

    def _buffer(self, parameter: Parameter, scalars: Mapping[str, str]) -> tuple[str, str]:
        """Its new declaration, and the statement that gives the body what it expects."""
        type_, name, sigil = self._type(parameter), self._name(parameter), self._sigil(parameter)
        stored = f"__kk_given_{parameter.label}"
        is_qualified = any(
            word.startswith("__restrict") or word == "volatile" for word in self.stream.words(parameter.span)
        )
        is_apart = self.interface.assumes_no_overlap and parameter.is_const and not is_qualified
        restrict = " __restrict__" * (is_apart and "coherent" not in self.stream.words(parameter.span))
        if parameter.role == "pointer":
            type_ = type_ if sigil else f"_Decayed<{type_}>"
            # The qualifier is part of a variable's type, to which a reference to a plain pointer would not bind.
            return (
                (f"{type_}{restrict} {stored}", f"{type_} {name} = {stored};") if restrict else (f"{type_} {name}", "")
            )
        if parameter.role == "reference":
            return f"_Referred<{type_}>*{restrict} {stored}", f"auto& {name} = *{stored};"
        plain = self.edits.render(range(parameter.span.start, sigil)) if sigil else f"const _Held<{type_}>"
        if parameter.label in scalars:
            return f"{plain} {stored}", f"{plain} {name} = static_cast<{plain}>({scalars[parameter.label]});"
        if sigil:
            # With __grid_constant__ a loop would read its bound again each time round, and not be unrolled.
            return f"{plain} {name}", ""
        return f"__grid_constant__ {plain} {stored}", f"auto& {name} = reinterpret_cast<{type_}>({stored});"

    def _position(self, parameter: Parameter) -> str:
        type_, values = self._type(parameter), positions.components(parameter.position or "", self.in_warps)
        if (uses := _component_uses(self.stream, self.kernel, parameter)) is not None:
            axes = sorted({self.texts[index + 2] for index in uses})
            scalar = type_.replace("2", "").replace("3", "")
            return " ".join(f"{scalar} {parameter.label}__{axis} = {values['xyz'.index(axis)]};" for axis in axes)
        words = {self.texts[index] for index in parameter.span if index != parameter.name} - SPACES
        value = values[0] if words <= _SCALAR_WORDS or not values[1:] else f"_position<{type_}>({', '.join(values)})"
        return f"{type_} {self._name(parameter)} = {value};"

    def _axes(self, parameter: Parameter) -> int:
        """How many of a position's components the body seems to use."""
        uses = occurrences(self.stream, self.stream.inside(self.kernel.declaration.body or 0), parameter.label)
        named = "".join(self.texts[index + 2] if self.texts[index + 1] == "." else "z" for index in uses)
        widths = [int(text[-1]) for text in self.stream.words(parameter.span)[:-1] if text[-2:] in ("t2", "t3")]
        return min(max(widths, default=1), 3 if "z" in named else 2 if "y" in named else 1)

    def _threadgroup(self, parameter: Parameter, index: int) -> str:
        earlier = [number for number in self.interface.threadgroups if number < index]
        address = "__kk_shared" + (f" + __kk_end_{earlier[-1]}" if earlier else "")
        type_, name = self._type(parameter), self._name(parameter)
        words = self.stream.words(parameter.span)
        if "&" in words:
            return f"auto& {name} = reinterpret_cast<{type_}>(*({address}));"
        type_ = type_ if self._sigil(parameter) else f"_Decayed<{type_}>"
        return f"{type_} {name} = reinterpret_cast<{type_}>({address});"

    def rewrite(self, threadgroups: Mapping[str, int], scalars: Mapping[str, str], bounds: str, lanes: str) -> None:
        """`lanes` is what the tracking of active lanes needs at the start."""
        declaration, stream, edits = self.kernel.declaration, self.stream, self.edits
        assert declaration.parameters is not None and declaration.body is not None and declaration.name is not None
        used = set(stream.words(stream.inside(declaration.body)))
        wanted = [each for each in self.kernel.parameters if each.label in used]
        axes = max((self._axes(each) for each in wanted if each.position == "thread_position_in_grid"), default=1)
        start = positions.preamble([each.position for each in wanted if each.position], axes, self.in_warps)
        if threadgroups:
            start.append("extern __shared__ __align__(16) unsigned char __kk_shared[];")
        replacements = []
        for parameter in self.kernel.parameters:
            declared, statement = self._buffer(parameter, scalars) if parameter.is_buffer else ("", "")
            replacements.append(f"{declared}," if declared else "")
            if parameter in wanted and parameter.role == "threadgroup":
                statement = self._threadgroup(parameter, threadgroups[parameter.label])
            elif parameter in wanted and parameter.position:
                statement = self._position(parameter)
            start.append(statement)
        edits.erase(stream.inside(declaration.parameters))
        for parameter, replacement in zip(self.kernel.parameters, replacements, strict=True):
            edits.replace(parameter.span.start, replacement)
        hidden = ", ".join(f"const unsigned {name}" for name in self.interface.hidden_parameters)
        edits.prepend(stream.closing(declaration.parameters), f" {hidden}")
        edits.erase(i for i in range(declaration.start, declaration.name) if self.texts[i] in ("static", "inline"))
        edits.prepend(declaration.start, "__global__ " + f"__launch_bounds__({bounds}) " * bool(bounds))
        edits.append(declaration.body, " " + " ".join(filter(None, [*start, lanes])))
