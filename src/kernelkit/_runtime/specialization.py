"""From a kernel's name and the values given to `specialize`, to the instance that a compiler builds."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from kernelkit._lang.syntax import Syntax
from kernelkit._lang.tokens import Edit, is_name, tokenize
from kernelkit._lang.uses import may_change
from kernelkit._runtime import dtypes
from kernelkit._runtime.lazy_numpy import np
from kernelkit._runtime.options import cxx_text, is_one_line
from kernelkit.errors import ArgumentError, KernelNotFound

if TYPE_CHECKING:
    from kernelkit._lang.document import Document
    from kernelkit._lang.metal import catalog
    from kernelkit._lang.outline import KernelDeclaration, TemplateParameter

    Declaration = KernelDeclaration | catalog.Definition
    Template = Sequence[TemplateParameter | catalog.TemplateParameter]


class Selection(NamedTuple):
    """Which kernel of a source, and what has been fixed for it besides macros."""

    name: str | None
    written_arguments: tuple[str, ...] = ()  # as in "scale<float, 4>"
    template_values: Mapping[str, str] = MappingProxyType({})
    scalars: Mapping[str, object] = MappingProxyType({})
    constants: Mapping[str, str] = MappingProxyType({})  # Metal's function constants


def identity_of(value: object) -> str:
    """Tells apart what `==` does not (1, 1.0 and True; 0.0 and -0.0), whatever NumPy's print options are."""
    return f"{value.dtype}:{value.tobytes()!r}" if isinstance(value, np.generic) else repr(value)


def parse_name(name: object) -> Selection:
    if name is None:
        return Selection(None)
    if not isinstance(name, str):
        raise ArgumentError(f"a kernel's name is text, not {type(name).__name__}")
    # It goes into generated code, and may be written over several lines.
    line = " ".join(name.splitlines())
    syntax = Syntax(tokenize(line) if is_one_line(line) else [])
    head = syntax.before(range(len(syntax.tokens)), "<")
    words = syntax.words(head)
    bracket = head.stop < len(syntax.tokens)
    well_formed = not bracket or syntax.closing(head.stop) == len(syntax.tokens) - 1 > head.stop
    well_formed &= {";", "#", "##", "\\"}.isdisjoint(syntax.texts)
    if not (words and well_formed and all(word == "::" or is_name(word) for word in words)):
        # No kernel has such a name, and the search for it will list those there are.
        return Selection(name or "''")
    arguments = syntax.split(syntax.inside(head.stop)) if bracket else []
    return Selection("".join(words).removeprefix("::"), tuple(map(syntax.spell, arguments)))


def _template_text(parameter: TemplateParameter | catalog.TemplateParameter, value: object, kernel: str) -> str:
    label = f"{kernel}: {parameter.name}"
    if parameter.is_pack and isinstance(value, tuple | list):
        return ", ".join(_template_text(parameter, item, kernel) for item in value)
    is_number = isinstance(value, numbers.Number | np.bool_)
    if parameter.is_type and is_number:
        raise ArgumentError(f"{label} is a type, and takes a dtype or C++ text, not {value!r}")
    if not parameter.is_type and not isinstance(value, numbers.Integral | np.bool_ | str):
        raise ArgumentError(f"{label} takes an integer, a bool or C++ text, not {value!r}")
    return cxx_text(label, value)


def is_real(value: object) -> bool:
    return isinstance(value, numbers.Real | np.bool_) or (isinstance(value, np.generic) and "float" in value.dtype.name)


def _type_text(value: object) -> object:
    """A dtype's name means that dtype."""
    return dtypes.CXX_TYPES.get(value, value) if isinstance(value, str) else value


def as_macros(values: Mapping[str, object]) -> dict[str, str]:
    return {name: cxx_text(name, _type_text(value)) for name, value in values.items()}


def extend(selection: Selection, document: Document, values: Mapping[str, object]) -> tuple[Selection, dict[str, str]]:
    """The selection with these values fixed, and those among them that are macros."""
    try:
        declaration = document.find(selection.name)
    except KernelNotFound:
        # One of the macros may be what brings the kernel about.
        if not document.words.issuperset(values):
            raise
        return selection, as_macros(values)
    return sort_values(selection, declaration, values, document.could_be_macro)


def sort_values(
    selection: Selection, declaration: Declaration, values: Mapping[str, object], could_be_macro: Callable[[str], bool]
) -> tuple[Selection, dict[str, str]]:
    kernel = declaration.name
    template = {parameter.name: parameter for parameter in declaration.template}
    parameters = {parameter.name: parameter for parameter in declaration.parameters}
    template_values, scalars, macros = dict(selection.template_values), dict(selection.scalars), {}
    for name, value in values.items():
        if name in template:
            template_values[name] = _template_text(template[name], _type_text(value), kernel)
        elif name in parameters:
            if parameters[name].is_pointer or not is_real(value):
                raise ArgumentError(f"{kernel}: only a scalar parameter can be fixed, and only to a number: {name}")
            scalars[name] = value
        elif could_be_macro(name):
            macros[name] = cxx_text(f"{kernel}: {name}", _type_text(value))
        else:
            known = ", ".join(filter(None, [*template, *(n for n, p in parameters.items() if not p.is_pointer)]))
            raise ArgumentError(
                f"{kernel} has no template parameter, function constant, scalar parameter or macro {name!r}"
                + f"; its parameters are {known}" * bool(known)
            )
    return selection._replace(template_values=template_values, scalars=scalars), macros


def _given(selection: Selection, declaration: Declaration) -> list[str | None]:
    """The text of each template argument that the user has given."""
    template: Template = declaration.template
    written = list(selection.written_arguments)
    if template and template[-1].is_pack and len(written) >= len(template):
        written[len(template) - 1 :] = [", ".join(written[len(template) - 1 :])]
    if len(written) > len(template):
        raise KernelNotFound(f"{declaration.name} takes {len(template)} template arguments, not {len(written)}")
    return [
        selection.template_values.get(parameter.name, written[index] if index < len(written) else None)
        for index, parameter in enumerate(template)
    ]


def deducible(selection: Selection, declaration: Declaration) -> dict[str, list[int]]:
    """The open type parameters that are used as `T*`, each with the positions of those arguments."""
    template: Template = declaration.template
    free = [parameter for parameter in declaration.parameters if parameter.name not in selection.scalars]
    found = {
        parameter.name: [position for position, each in enumerate(free) if each.pointee == parameter.name]
        for parameter, text in zip(template, _given(selection, declaration), strict=True)
        if text is None and parameter.is_type and not parameter.is_pack
    }
    return {name: positions for name, positions in found.items() if positions}


def argument_texts(
    selection: Selection, declaration: Declaration, deduced: Mapping[str, str], default: Callable[[list[str]], str]
) -> list[str]:
    """All but those at the end that have defaults. `default` spells out the one that follows the given ones."""
    template: Template = declaration.template
    texts = [text or deduced.get(p.name) for p, text in zip(template, _given(selection, declaration), strict=True)]
    while texts and texts[-1] is None and (template[len(texts) - 1].default or template[len(texts) - 1].is_pack):
        texts.pop()
    known: list[str] = []
    for parameter, text in zip(template, texts, strict=False):
        if text is None and parameter.default is None:
            raise ArgumentError(
                f"{declaration.name}: the template parameter {parameter.name} has no value; "
                f"give it with .specialize({parameter.name}=...)"
            )
        known.append(text or default(known))
    return known


def template_arguments(
    selection: Selection, document: Document, declaration: KernelDeclaration, deduced: Mapping[str, str]
) -> tuple[str, list[Edit]]:
    """With their angle brackets (empty for a kernel that is no template), and what they need in the source."""
    edits: list[Edit] = []
    known = argument_texts(selection, declaration, deduced, lambda known: _default(document, declaration, known, edits))
    return f"<{', '.join(known)}>" if declaration.template else "", edits


def _default(document: Document, declaration: KernelDeclaration, earlier: list[str], edits: list[Edit]) -> str:
    """The next parameter's default. One that names anything is left to the compiler, in the kernel's scope."""
    syntax, parameters = document.outline.syntax, declaration.template[: len(earlier) + 1]
    last = parameters[-1]
    assert last.default is not None
    if not syntax.names(last.default) or syntax.texts[last.span.start] == "template":
        return syntax.spell(last.default)
    holder, name = f"__kk_default_{len(earlier)}", last.name or "__kk_parameter"
    heads = [syntax.spell(each.span) for each in parameters[:-1]]
    heads.append(
        f"{syntax.spell(syntax.before(last.span, '='))} {'' if last.name else name} = {syntax.spell(last.default)}"
    )
    member = f"using __kk_it = {name};" if last.is_type else f"static constexpr auto __kk_it = {name};"
    text = f"template <{', '.join(heads)}> struct {holder} {{ {member} }};"
    edits.append(
        document.appendix(
            "".join(f"namespace {each} {{ " for each in declaration.scope) + text + "}" * len(declaration.scope)
        )
    )
    return f"{'::'.join([*declaration.scope, holder])}<{', '.join(earlier)}>::__kk_it"


def literal_of(value: object) -> str | None:
    if isinstance(value, numbers.Integral | np.bool_):
        return cxx_text("", value) if -(1 << 63) <= int(value) < 1 << 64 else None
    number = float(value)  # type: ignore[arg-type]
    return number.hex() if math.isfinite(number) else None


def scalar_edits(
    selection: Selection, document: Document, declaration: KernelDeclaration, constant: bool
) -> list[Edit]:
    """Makes fixed scalars known to the compiler: as `constexpr` shadows if `constant`, else as plain ones.

    The launch passes the same values too, so a kernel that a macro made, which cannot be edited, is still right.
    """
    assert declaration.body is not None
    syntax = document.outline.syntax
    types, values = "", ""
    for index, (name, value) in enumerate(selection.scalars.items()):
        if literal := literal_of(value):
            is_constant = constant and not may_change(document.outline, syntax.inside(declaration.body), name)
            types += f"using __kk_fixed_{index} = decltype({name}); "
            values += (
                f"{'constexpr ' * is_constant}__kk_fixed_{index} {name} = static_cast<__kk_fixed_{index}>({literal}); "
            )
    opening = document.insertion(declaration.body, f"{{ {types}{{ {values}", after=False)
    closing = document.insertion(syntax.closing(declaration.body), "}}", after=True)
    return [opening, closing] if values and opening and closing else []
