"""Draws up a library's catalog: its kernels, their named instances and its function constants."""

from __future__ import annotations

from kernelkit._lang.metal import catalog
from kernelkit._lang.metal.declarations import Declaration, declared_name, parameters_of
from kernelkit._lang.metal.kernels import Kernel, Parameter, own_attributes
from kernelkit._lang.metal.library import Library
from kernelkit._lang.metal.stream import Attribute, Stream
from kernelkit._lang.metal.vocabulary import OTHER_SPELLINGS, SCALARS, SPACES
from kernelkit._lang.tokens import is_name

_QUALIFIERS = {*SPACES, "const", "volatile", "__restrict", "__restrict__", "metal"}
_SPECIFIERS = {*_QUALIFIERS, "::", "static", "constexpr", "extern", "inline"}


def _type_words(stream: Stream, span: range) -> list[str]:
    """A parameter's type, without qualifiers."""
    name, texts = declared_name(stream, span), stream.texts
    kept = (index for index in span if index != name and texts[index] not in _QUALIFIERS)
    words = [texts[i] for i in kept if texts[i] != "::" or "metal" not in (texts[i - 1], texts[i + 1])]
    return [part for word in words for part in ([">", ">"] if word == ">>" else [word])]


def _buffer(library: Library, parameter: Parameter) -> catalog.Buffer:
    stream, span = library.stream, parameter.span
    words = _type_words(stream, span)
    inner = words[2:3] if words[0] in ("vec", "packed_vec", "atomic") else words[:1] if len(words) == 2 else []
    condition = parameter.attributes.get("function_constant")
    name = span.stop if parameter.name is None else parameter.name
    return catalog.Buffer(
        name=parameter.label,
        type=stream.spell(range(span.start, name)) + stream.spell(range(name + 1, span.stop)),
        is_pointer=parameter.role != "value",
        writable=not parameter.is_const,
        pointee=inner[0] if inner and parameter.role != "value" else None,
        condition=library.substituted([token.text for token in condition.arguments]) if condition else None,
    )


def _definition(library: Library, kernel: Kernel) -> catalog.Definition:
    template = [
        catalog.TemplateParameter(
            each.name, each.is_type, each.is_pack, library.stream.spell(each.default) if each.default else None
        )
        for each in kernel.template
    ]
    return catalog.Definition(kernel.name, template, [_buffer(library, each) for each in kernel.buffers])


def host_name(stream: Stream, declaration: Declaration, attribute: Attribute) -> str:
    literals = [token.text for token in attribute.arguments if token.text not in ("(", ")")]
    if not literals or not all(text.startswith('"') for text in literals):
        raise stream.error(declaration.span.start, "[[host_name]] takes a string")
    return "".join(text[1:-1] for text in literals)


def _match(pattern: list[str], words: list[str], unknown: set[str]) -> dict[str, str] | None:
    """The values of the `unknown` names that make `pattern` spell `words`."""
    found, place = {}, 0
    for number, wanted in enumerate(pattern):
        end, depth = place + 1, 0
        if wanted in unknown:
            stop = pattern[number + 1 : number + 2]
            while end < len(words) and (depth or words[end : end + 1] != stop):
                depth += (words[end] == "<") - (words[end] == ">")
                end += 1
            found[wanted] = " ".join(words[place:end])
        elif words[place:end] != [wanted]:
            return None
        place = end
    return found


def instance_arguments(stream: Stream, instance: Declaration, kernel: Kernel) -> list[str] | None:
    """An instantiation's template arguments: those written, then those that its parameters show."""
    assert instance.name is not None
    has_list = stream.texts[instance.name + 1] == "<"
    arguments = list(map(stream.spell, stream.split(stream.inside(instance.name + 1)))) if has_list else []
    if len(arguments) > len(kernel.template) and not kernel.template[-1].is_pack:
        return None
    rest, deduced = kernel.template[len(arguments) :], dict[str, str]()
    if instance.parameters:
        spans = parameters_of(stream, instance.parameters)
        if len(spans) != len(kernel.parameters):
            return None
        for parameter, span in zip(kernel.parameters, spans, strict=True) if rest else ():
            deduced |= (
                _match(_type_words(stream, parameter.span), _type_words(stream, span), {p.name for p in rest}) or {}
            )
    while rest and rest[0].name in deduced:
        arguments.append(deduced[rest.pop(0).name])
    return arguments if all((each.default or each.is_pack) and each.name not in deduced for each in rest) else None


def _has_signature(stream: Stream, instance: Declaration, kernel: Kernel) -> bool:
    """Whether the parameters that it spells out look like the template's."""
    spans = parameters_of(stream, instance.parameters) if instance.parameters else []
    unknown = {each.name for each in kernel.template}
    return len(spans) == len(kernel.parameters) and all(
        _match(_type_words(stream, parameter.span), _type_words(stream, span), unknown) is not None
        for parameter, span in zip(kernel.parameters, spans, strict=True)
    )


def _instance(library: Library, instance: Declaration, templates: list[int]) -> catalog.Entry:
    fitting = [
        (n, found)
        for n in templates
        if (found := instance_arguments(library.stream, instance, library.kernels[n])) is not None
    ]
    if is_overloaded := len(fitting) > 1:
        fitting = [each for each in fitting if _has_signature(library.stream, instance, library.kernels[each[0]])]
        is_overloaded = len(fitting) != 1
    if is_overloaded:
        raise library.stream.refusal(instance.span.start, f"overloaded kernel templates ({instance.names[0]})")
    if not fitting:
        problem = "fits no kernel template; spell out its template arguments"
        raise library.stream.error(instance.span.start, f"this instantiation of {instance.names[0]} {problem}")
    return catalog.Entry(*fitting[0], is_listed=True)


def _entries(library: Library) -> dict[str, catalog.Entry]:
    stream, entries = library.stream, dict[str, catalog.Entry]()
    numbers = {kernel.declaration: number for number, kernel in enumerate(library.kernels)}
    templates: dict[str, list[int]] = {}
    for declaration in library.declarations:
        is_instance = declaration.kind == "instance" and declaration.stage in ("kernel", None) and declaration.names
        if not is_instance and declaration not in numbers:
            continue
        attribute = own_attributes(stream, declaration).get("host_name")
        if is_instance and attribute:
            entry = _instance(library, declaration, templates.get(declaration.names[0], []))
        elif is_instance or (declaration.template == range(0) and not attribute):
            continue  # it has no name of its own, and is reached through its template
        else:
            entry = catalog.Entry(numbers[declaration], [], True)
            if declaration.template:
                templates.setdefault(declaration.names[0], []).append(entry.definition)
                continue
        name = host_name(stream, declaration, attribute) if attribute else library.kernels[entry.definition].name
        if entries.setdefault(name, entry) != entry:
            raise stream.error(declaration.span.start, f"there is already a kernel named {name}")
    instantiated = {entry.definition for entry in entries.values()}
    for number in (number for overloads in templates.values() for number in overloads):
        entries.setdefault(library.kernels[number].name, catalog.Entry(number, [], number not in instantiated))
    return entries


def _function_constant(library: Library, declaration: Declaration, attribute: Attribute) -> catalog.FunctionConstant:
    stream, name = library.stream, declaration.names[0]
    words = (part for word in stream.words(declaration.span[:-1]) if word != name for part in library.spelled_out(word))
    type_ = " ".join(word for word in words if word not in _SPECIFIERS)
    type_ = OTHER_SPELLINGS.get(type_, type_)
    if type_.rstrip("234") not in SCALARS:
        problem = f"the function constant {name} must be a scalar or a vector, with no initialiser"
        raise stream.error(declaration.span.start, problem)
    return catalog.FunctionConstant(type_, library.integer([token.text for token in attribute.arguments]))


def catalog_of(library: Library) -> catalog.Catalog:
    files = library.sources.values()
    words = {token.text for source in files for section in library.includes.sections(source) for token in section}
    macros = {word for word in words if is_name(word) and word not in library.by_name}
    return catalog.Catalog(
        [_definition(library, kernel) for kernel in library.kernels],
        _entries(library),
        {name: _function_constant(library, *found) for name, found in library.function_constants.items()},
        sorted(macros | library.preprocessor.defined_names),
    )
