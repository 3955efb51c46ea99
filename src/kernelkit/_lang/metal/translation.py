"""One Metal kernel, with all that it needs, as CUDA C++ whose lines keep their numbers."""

from __future__ import annotations

from kernelkit._lang.metal import expressions, extensions, given
from kernelkit._lang.metal.anonymous import defer_anonymous_structs
from kernelkit._lang.metal.calls import simd_functions
from kernelkit._lang.metal.computed import computed_variables, give_positions, hold_computed_variables
from kernelkit._lang.metal.declarations import Declaration
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.entry import Entry, split_positions
from kernelkit._lang.metal.kernels import Kernel
from kernelkit._lang.metal.lanes import Tracker
from kernelkit._lang.metal.overloads import merge_overloads, prefer_float_for_half
from kernelkit._lang.metal.positions import DIFFER_BY_LANE, GRID_HELPER
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.spelling import names_in_literal, qualify_specialisations, respell
from kernelkit._lang.metal.storage import check_casts, place_variables, use_plain_barriers
from kernelkit._lang.metal.target import Target
from kernelkit._lang.metal.unaligned import rewrite_unaligned_reads
from kernelkit._lang.metal.vocabulary import NAMESPACE, in_translation, standard_names
from kernelkit._lang.metal.widths import deduce_widths_as_int
from kernelkit._lang.tokens import spell
from kernelkit._lang.unit import DESIGNATORS, UNFUSED, Unit, UnitKernel


def _headers(kernels: list[Kernel], part: Part) -> list[str]:
    """Only those that declare a name in use, since each costs compile time."""
    names = {*part.words, *(name for word in part.words if word for name in names_in_literal(word))}
    values = (each for kernel in kernels for each in kernel.parameters if each.role == "value")
    if any("[" in part.stream.words(each.span) for each in values):
        names.add("array")
    return sorted({header for name in names.intersection(standard_names()) for header in standard_names()[name]})


def _follow_lanes(kernels: list[Kernel], part: Part, edits: Edits, gone: list[Declaration]) -> dict[Declaration, str]:
    """Returns what each kernel has to start with."""
    starts = dict.fromkeys((each.declaration for each in kernels), "")
    if simd_functions(part.words):
        tracker = Tracker(part, edits, gone, list(starts))
        for kernel in kernels:
            uniform = {
                each.name: each.role != "threadgroup" and each.position not in DIFFER_BY_LANE
                for each in kernel.parameters
                if each.name is not None
            }
            starts[kernel.declaration] = tracker.follow_kernel(kernel.declaration, uniform)
        tracker.follow_the_rest()
    return starts


def _runs_in_warps(part: Part) -> bool:
    return any(word.startswith(("simd", "quad_")) and word in standard_names() for word in part.words)


def _make_entries(target: Target, part: Part, edits: Edits, starts: dict[Declaration, str]) -> str:
    """Returns their qualified name."""
    declaration = target.kernel.declaration
    assert declaration.name is not None and declaration.parameters is not None
    in_warps = _runs_in_warps(part)
    scalars = {name: given.in_cuda(target, text) for name, text in target.request.scalars.items()}
    # A kernel often has the name of a function that it calls.
    name = edits.current(declaration.name) + "__kernel" * target.is_called
    for kernel in target.kernels:
        bounds = kernel.attributes.get("max_total_threads_per_threadgroup")
        limit = given.in_cuda(target, spell(bounds.arguments)) if bounds else ""
        entry = Entry(kernel, edits, target.interface, in_warps)
        entry.rewrite(target.threadgroups(kernel), scalars, limit, starts[kernel.declaration])
        edits.replace(kernel.declaration.name or 0, name)
    if declaration.template == range(0):
        # A specialisation with a name of its own stands alone.
        edits.erase(range(declaration.span.start, declaration.start))
        edits.erase(range(declaration.name + 1, declaration.parameters))
    return "::".join([NAMESPACE, *declaration.scope, name])


def _fields_of(declaration: Declaration) -> set[str]:
    """With those of its anonymous structs and unions."""
    members = [each for each in declaration.members if each.kind in ("variable", "type")]
    return {name for each in members for name in (each.names or _fields_of(each))}


def _classes_behind_parameters(target: Target, part: Part) -> dict[str, list[list[str]]]:
    """The fields of each, by its name, for the probe to look for."""
    spans = [target.kernel.declaration.template or range(0), *(each.span for each in target.kernel.buffers)]
    reached, _ = target.graph.closure((), target.outside_words.union(*map(part.stream.words, spans)))
    found: dict[str, list[list[str]]] = {}
    for each in (inner for outer in part.declarations if outer in reached for inner in outer.with_members()):
        if each.members and each.names:
            found.setdefault(each.names[0], []).append(sorted(_fields_of(each) & part.fields))
    return found


def translate(target: Target, *others: Target) -> Unit:
    """The `others` are of the same library and constants, and only come along in the text."""
    targets = (target, *others)
    kernels, needed = [kernel for each in targets for kernel in each.kernels], (each.needed for each in targets)
    part, edits = Part(target.library, target.graph.unused.union(*needed), target.outside_words), Edits(target.stream)
    extensions.refuse_extensions(part)
    check_casts(part)
    respell(edits, part.spans)
    split_positions(part, edits, kernels)
    qualify_specialisations(part, edits)
    use_plain_barriers(part, edits)
    computed = computed_variables(part)
    place_variables(part, edits, computed)
    deduce_widths_as_int(part, edits)
    given.fix_constants(target, part, edits, {name for each in targets for name in each.interface.unset_constants})
    helpers = expressions.rewrite_swizzles(part, edits) + defer_anonymous_structs(part, edits)
    helpers += rewrite_unaligned_reads(part, edits)
    expressions.rewrite_ranges(part, edits)
    extensions.rewrite_compound_literals(part, edits)
    gone, refused = merge_overloads(part, edits)
    if remember_grid := give_positions(part, edits, _runs_in_warps(part)):
        helpers += GRID_HELPER
        for kernel in kernels:
            edits.append(kernel.declaration.body or 0, remember_grid)
    hold_computed_variables(part, edits, computed, gone)
    extensions.excuse_constexpr(part, edits, gone)
    starts = _follow_lanes(kernels, part, edits, gone)
    headers = ["metal/dispatch.h", *_headers(kernels, part)]
    has_narrow_floats = any(name in header for header in headers for name in ("half", "bfloat", "narrow"))
    has_mixed_arms = has_narrow_floats or "metal/packed_vector.h" in headers
    if has_mixed_arms:
        expressions.rewrite_conditionals(part, edits, gone)
    if has_narrow_floats:
        prefer_float_for_half(part, edits, gone)
    if has_mixed_arms or "..." in part.words:
        headers.append("metal/expressions.h")
    extensions.order_designators(part, edits)
    name, *_ = [_make_entries(each, part, edits, starts) for each in targets]

    sources, classes = target.library.sources, _classes_behind_parameters(target, part)
    pieces = [
        "#define __KK_THREAD_ELEMENTS\n" * ("thread_elements" in part.words),
        *(f"#include <{header}>\n" for header in headers),
        f'\n#line 1 "{next(iter(sources))}"\nnamespace {NAMESPACE} {{\n{helpers}',
        edits.write(part.spans, {source: label for label, source in sources.items()}),
        "}\n",
    ]
    marks = {"volatile": "volatile" in part.words, DESIGNATORS: expressions.has_designators(part)}
    marks[UNFUSED] = target.library.preprocessor.forbids_fusing
    parameters = (*(each.label for each in target.kernel.buffers), *target.interface.hidden_parameters)
    fields = {in_translation(field) for each in classes.values() for own in each for field in own}
    return Unit(
        text="".join(pieces),
        headers=(),
        kernels=(UnitKernel(name, given.template_arguments(target), parameters, False),),
        variables=(),
        fields=tuple(sorted({"__elements", *fields})),
        shadowed_fields=(),
        struct_fields=classes,
        words=frozenset(word for word, applies in marks.items() if applies),
        system_headers=frozenset(headers),
        sources=sources,
        metal=target.interface._replace(ambiguous_functions=refused),
    )
