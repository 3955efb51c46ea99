"""The name under which Apple's compiler gives out a kernel, and the text that a template needs to get one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelkit._lang.metal.catalog import Catalog, Request
from kernelkit._lang.metal.declarations import Declaration
from kernelkit._lang.metal.descriptions import Uncertain
from kernelkit._lang.metal.kernels import Kernel, own_attributes
from kernelkit._lang.metal.layout import Layouts
from kernelkit._lang.metal.library import Library
from kernelkit._lang.metal.listing import host_name, instance_arguments
from kernelkit._lang.tokens import Edit


class Instantiation(NamedTuple):
    function: str
    kernel: Kernel  # the definition that runs
    appendix: str = ""
    edits: Sequence[Edit] = ()


def words_of(library: Library, kernel: Kernel, arguments: Sequence[str]) -> list[list[str]]:
    return [library.fragment(text, kernel.declaration).texts[:-1] for text in arguments]


def _identity(library: Library, layouts: Layouts, kernel: Kernel, arguments: Sequence[str]) -> list[str]:
    """An argument whose meaning is not certain counts by its spelling."""
    words = words_of(library, kernel, arguments)
    try:
        bound = layouts.scope_of(kernel, words).arguments.values()
    except Uncertain:
        return list(map(" ".join, words))
    found = []
    for argument in bound:
        try:
            found.append(layouts.meaning(argument))
        except (Uncertain, RecursionError):
            found.append(" ".join(argument.words))
    return found


def _existing(library: Library, kernel: Kernel) -> Iterator[tuple[Declaration, list[str]]]:
    """The template's explicit instantiations and specialisations, with their arguments."""
    own = kernel.declaration
    for each in library.declarations:
        is_instance = each.kind == "instance" and library.stream.texts[each.span.start] != "extern"
        is_special = each.template == range(0) and each.body is not None
        if (is_instance or is_special) and each.names[:1] == own.names[:1]:
            qualified = (*each.scope, *reversed(each.names[1:]))
            if qualified == own.scope and (arguments := instance_arguments(library.stream, each, kernel)) is not None:
                yield each, arguments


def _named(library: Library, kernel: Kernel, instance: Declaration, spare_name: str) -> Instantiation:
    stream = library.stream
    kernel = next((each for each in library.kernels if each.declaration is instance), kernel)
    if attribute := own_attributes(stream, instance).get("host_name"):
        return Instantiation(host_name(stream, instance, attribute), kernel)
    place = instance.span.start if instance.kind == "instance" else instance.start - 1
    token = stream.tokens[place]
    if token is not stream.sites[place]:
        raise stream.refusal(place, "a macro's instantiation without [[host_name]] on an Apple GPU; give it a name")
    edit = Edit(token.source, token.end, token.end, f' [[host_name("{spare_name}")]]')
    return Instantiation(spare_name, kernel, edits=[edit])


def instantiate(library: Library, layouts: Layouts, catalog: Catalog, request: Request) -> Instantiation:
    """C++ forbids a second explicit instantiation, so one that the source has already is used instead."""
    kernel = library.kernels[catalog.entries[request.entry].definition]
    if not kernel.template:
        return Instantiation(request.entry, kernel)
    name = kernel.declaration.names[0]
    spare_name = f"{name}_instance"
    while spare_name in catalog.entries:
        spare_name += "_"
    existing = list(_existing(library, kernel))
    same = next((each for each, arguments in existing if arguments == request.arguments), None)
    if same is None and existing:
        wanted = _identity(library, layouts, kernel, request.arguments)
        same = next((each for each, given in existing if _identity(library, layouts, kernel, given) == wanted), None)
    if same is not None:
        return _named(library, kernel, same, spare_name)
    instance, scope = f"{name}<{', '.join(request.arguments)}>", kernel.declaration.scope
    statement = f'template [[host_name("{spare_name}")]] kernel decltype({instance}) {instance};'
    openings = [f"namespace {each} {{" for each in scope]
    return Instantiation(spare_name, kernel, " ".join([*openings, statement, *"}" * len(scope)]) + "\n")
