"""One Metal kernel as Apple's compiler gets it, and what Apple's API needs to launch it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kernelkit._lang.metal import descriptions
from kernelkit._lang.metal.catalog import Catalog, Interface, Request
from kernelkit._lang.metal.descriptions import Uncertain
from kernelkit._lang.metal.inlining import inlined
from kernelkit._lang.metal.instantiation import instantiate, words_of
from kernelkit._lang.metal.kernels import Kernel
from kernelkit._lang.metal.layout import Layouts
from kernelkit._lang.metal.library import MOST_INDEX, Library
from kernelkit._lang.metal.preprocessing import PACK
from kernelkit._lang.types import Description
from kernelkit._lang.unit import TRAILER_NAME, Unit, UnitKernel

Parameters = list[tuple[str, Description]]
_BUFFER_NUMBERS = range(MOST_INDEX + 1)


class NativeBuffer(NamedTuple):
    number: int  # of `[[buffer(n)]]`
    is_constant: bool  # in the constant address space
    is_absent: bool  # by its `[[function_constant]]`


class NativeConstant(NamedTuple):
    name: str
    number: int | None
    type: str
    value: str  # literals, with commas between them


class Native(NamedTuple):
    """It can be written as JSON."""

    function: str
    parameters: Parameters  # the buffers, then the hidden ones
    buffers: list[NativeBuffer]
    threadgroups: list[int]
    constants: list[NativeConstant] | None  # None if the source declares none

    @classmethod
    def from_json(cls, data: Any) -> Native:
        function, parameters, buffers, threadgroups, constants = data
        return cls(
            function,
            [(name, description) for name, description in parameters],
            [NativeBuffer(*each) for each in buffers],
            threadgroups,
            constants and [NativeConstant(*each) for each in constants],
        )


def own_descriptions(layouts: Layouts, library: Library, kernel: Kernel, arguments: Sequence[str]) -> Parameters:
    """Of the buffers. Raises `Uncertain`."""
    try:
        scope = layouts.scope_of(kernel, words_of(library, kernel, arguments))
        return [(each.label, layouts.describe(each, scope)) for each in kernel.buffers]
    except RecursionError:
        raise Uncertain from None


def _numbers(layouts: Layouts, library: Library, kernel: Kernel, arguments: Sequence[str]) -> list[int]:
    found, numbers = library.indices(kernel, "buffer"), []
    for parameter in kernel.buffers:
        number, attribute = found[parameter.label], parameter.attributes.get("buffer")
        try:
            # Which indices are free for a parameter without one depends on all the others.
            descriptions.require(attribute or None not in found.values())
            if attribute and number is None:
                scope = layouts.scope_of(kernel, words_of(library, kernel, arguments))
                number = layouts.integer([token.text for token in attribute.arguments], scope)
        except (Uncertain, RecursionError):
            feature = f"a [[buffer(n)]] that it cannot work out ({parameter.label}) on an Apple GPU; write the number"
            raise library.stream.refusal(parameter.span.start, feature) from None
        if number is None or number not in _BUFFER_NUMBERS:
            problem = f"{parameter.label} has the buffer index {number}; Metal has 0 to 30"
            raise library.stream.error(parameter.span.start, problem)
        numbers.append(number)
    return numbers


def _buffers(
    library: Library, catalog: Catalog, request: Request, kernel: Kernel, numbers: list[int], can_launch: bool
) -> list[NativeBuffer]:
    listed = catalog.definitions[library.kernels.index(kernel)].parameters
    buffers, owners = [], dict[int, str]()
    for parameter, each, number in zip(kernel.buffers, listed, numbers, strict=True):
        is_absent = each.is_absent(request.constants)
        if can_launch and not is_absent and owners.setdefault(number, each.name) != each.name:
            feature = f"{owners[number]} and {each.name} in one buffer, unless plain conditions switch one of them off"
            raise library.stream.refusal(parameter.span.start, feature)
        words = [part for word in library.stream.words(parameter.span) for part in library.spelled_out(word)]
        buffers.append(NativeBuffer(number, "constant" in words, is_absent))
    return buffers


def _assertions(layouts: Layouts) -> str:
    """Should Apple's compiler read a struct otherwise than we did, that is an error and not another meaning."""
    return "".join(
        f"static_assert(sizeof(::{name}) == {found['size']} && alignof(::{name}) == {found['align']}, "
        f'"kernelkit has the layout of {name} wrong");\n'
        for name, found in layouts.plain_structs.items()
    )


def native_unit(
    library: Library, catalog: Catalog, request: Request, interface: Interface, ask_compiler: Callable[[], Parameters]
) -> Unit:
    """`ask_compiler` describes the parameters by way of the translator and the host's C++ compiler."""
    template = library.kernels[catalog.entries[request.entry].definition]
    function, kernel, appendix, edits = instantiate(library, Layouts(library), catalog, request)
    layouts = Layouts(library)
    try:
        if PACK in library.stream.texts:
            raise Uncertain
        parameters = own_descriptions(layouts, library, template, request.arguments)
        appendix += _assertions(layouts)
    except Uncertain:
        parameters = list(ask_compiler()[: len(kernel.buffers)])
    parameters += [(name, descriptions.scalar("uint")) for name in interface.hidden_parameters]
    numbers = _numbers(Layouts(library), library, kernel, request.arguments if kernel is template else ())
    constants = [
        NativeConstant(name, catalog.constants[name].number, catalog.constants[name].type, value)
        for name, value in sorted(request.constants.items())
    ]
    native = Native(
        function,
        parameters,
        _buffers(library, catalog, request, kernel, numbers, can_launch=not interface.unset_constants),
        interface.threadgroups,
        constants if catalog.constants else None,
    )
    arguments = f"<{', '.join(request.arguments)}>" * bool(template.template)
    return Unit(
        text=inlined(library, edits) + f'#line 1 "{TRAILER_NAME}"\n{appendix}' * bool(appendix),
        headers=(),
        kernels=(UnitKernel(template.name, arguments, tuple(name for name, _ in parameters), False),),
        variables=(),
        fields=(),
        shadowed_fields=(),
        struct_fields={},
        words=frozenset(),
        system_headers=frozenset(),
        sources=library.sources,
        metal=interface._replace(native=native),
    )
