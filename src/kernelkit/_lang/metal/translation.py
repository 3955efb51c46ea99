"""One Metal kernel, with all that it needs, as CUDA C++ whose lines keep their numbers."""

from __future__ import annotations

from kernelkit._lang.metal import expressions
from kernelkit._lang.metal.anonymous import defer_anonymous_structs
from kernelkit._lang.metal.calls import simd_functions
from kernelkit._lang.metal.catalog import IS_DEFINED, Catalog, Interface, Request
from kernelkit._lang.metal.declarations import Declaration, declarators
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.entry import Entry
from kernelkit._lang.metal.kernels import Kernel
from kernelkit._lang.metal.lanes import Tracker
from kernelkit._lang.metal.overloads import merge_overloads, prefer_float_for_half
from kernelkit._lang.metal.positions import DIFFER_BY_LANE
from kernelkit._lang.metal.reach import Graph, Part
from kernelkit._lang.metal.spelling import names_in_literal, respell
from kernelkit._lang.metal.storage import place_variables
from kernelkit._lang.metal.stream import Stream
from kernelkit._lang.metal.unaligned import rewrite_unaligned_reads
from kernelkit._lang.metal.vocabulary import CUDA_NAMES, NAMESPACE, RENAMED, refused_feature, standard_names
from kernelkit._lang.tokens import is_name, spell
from kernelkit._lang.unit import Unit, UnitKernel

_NARROW_TYPES = ("ushort", "uint16_t", "short")
_COUNT_ALL_THREADS = {"thread_position_in_grid", "threads_per_grid"}
_MOST_THREADS = (1 << 32) - 1024  # the surplus threads of the last block need positions too
_BARRIER_WORDS = {"metal", "::", "mem_flags", "|", "mem_none", "mem_device", "mem_threadgroup", "mem_texture"}


class Translation:
    def __init__(self, graph: Graph, catalog: Catalog, request: Request) -> None:
        self.library, self.stream, self.catalog, self.request = graph.library, graph.stream, catalog, request
        self.kernel = self.library.kernels[catalog.entries[request.entry].definition]
        declaration = self.kernel.declaration
        # Its explicit specialisations, among which the compiler chooses.
        self.kernels = [self.kernel]
        for other in self.library.kernels if declaration.template else ():
            if other.name == self.kernel.name and other.declaration.template == range(0):
                self.kernels.append(other)
        self.arguments = [self.library.fragment(text, declaration) for text in request.arguments]
        self.outside_words = {word for fragment in self.arguments for word in fragment.texts}
        self.needed, self.is_called = graph.needed([each.declaration for each in self.kernels], self.outside_words)
        for each in sorted(self.needed, key=lambda each: each.span.start):
            if refusal := graph.refusal(each):
                raise self.stream.refusal(*refusal)
        self._check_parameters()
        self.graph = graph
        self.threadgroups = self._threadgroups(self.kernel)
        self.interface = self._interface()

    def _check_parameters(self) -> None:
        for parameter in (each for kernel in self.kernels for each in kernel.parameters if each.role == "other"):
            words, place = self.stream.words(parameter.span), parameter.span.start
            if unknown := next((name for name in parameter.attributes if name not in ("buffer", "threadgroup")), None):
                raise self.stream.refusal(place, f"[[{unknown}]] on a kernel's parameter")
            if (
                any(each.members for word in words for each in self.library.by_name.get(word, ()))
                and not parameter.attributes
            ):
                raise self.stream.refusal(place, f"a struct of a kernel's parameters ({parameter.label})")
            problem = "must be a pointer or a reference into device or constant memory, or have a position attribute"
            raise self.stream.error(place, f"the kernel's parameter {parameter.label} {problem}")
        for fragment in self.arguments:
            for index, text in enumerate(fragment.texts[:-1]):
                if text not in self.library.by_name and (feature := refused_feature(text, fragment.texts[index + 1])):
                    raise fragment.refusal(index, feature)

    def _threadgroups(self, kernel: Kernel) -> dict[str, int]:
        self.library.indices(kernel, "buffer")
        found = self.library.indices(kernel, "threadgroup")
        if None in found.values():
            raise self.stream.refusal(kernel.declaration.start, "a [[threadgroup(n)]] whose index is no plain number")
        return {name: index or 0 for name, index in found.items()}

    def _interface(self) -> Interface:
        texts, constants = self.stream.texts, self.library.function_constants
        places = [index for each in self.needed for index in each.span if texts[index] == IS_DEFINED]
        optional = {texts[index + 2] for index in places}
        used = [name for name, (declaration, _) in constants.items() if declaration in self.needed]
        narrow = {
            each.position
            for each in self.kernel.parameters
            if any(word.rstrip("23") in _NARROW_TYPES for word in self.stream.words(each.span))
        }
        buffers = [each.is_const for each in self.kernel.buffers if each.role != "value"]
        return Interface(
            threadgroups=sorted(set(self.threadgroups.values())),
            unset_constants=[name for name in used if name not in self.request.constants and name not in optional],
            most_threads=(1 << 16) - ("threads_per_grid" in narrow) if narrow & _COUNT_ALL_THREADS else _MOST_THREADS,
            most_groups=1 << 16 if "threadgroup_position_in_grid" in narrow else 1 << 32,
            assumes_no_overlap=any(buffers) and not self.request.may_overlap,
        )

    def _fragment_text(self, fragment: Stream, qualified: bool = False) -> str:
        """Text from outside the source. A `qualified` one means the same at CUDA's global scope."""
        edits, span = Edits(fragment), range(len(fragment.tokens))
        respell(edits, [span])
        for index in span if qualified else ():
            if (
                is_name(text := fragment.texts[index])
                and edits.current(index)
                and fragment.texts[index - 1] not in ("::", ".")
            ):
                edits.prepend(index, "::".join([NAMESPACE, *self._scope_of(text), ""]))
        return edits.render(span)

    def _scope_of(self, name: str) -> tuple[str, ...]:
        """Where the kernel finds a name."""
        scopes = [each.scope for each in self.library.by_name.get(name, ())]
        scopes += [each.scope[: each.scope.index(name)] for each in self.needed if name in each.scope]
        own = self.kernel.declaration.scope
        return max(sorted(scopes), key=lambda scope: len(scope) if own[: len(scope)] == scope else -1, default=())

    def _fix_constants(self, part: Part, edits: Edits) -> None:
        stream, unset = self.stream, set[str]()
        for name, (declaration, _) in self.library.function_constants.items():
            type_, value = self.catalog.constants[name].type, self.request.constants.get(name)
            if declaration not in part.declarations:
                continue
            own = edits.current(stream.texts.index(name, declaration.span.start))
            if name in self.interface.unset_constants:
                unset.add(name)
                edits.replace_all(declaration.span, f"{type_} {own};")
            else:
                value = self._fragment_text(self.library.fragment(value or "0", declaration))
                edits.replace_all(declaration.span, f"constexpr {type_} {own} = {type_}({value});")
            part.words.add(type_)
        # Without its constants a kernel is compiled only to be examined, as if they were variables.
        for variable in (each for each in part.declarations if unset and each.kind == "variable"):
            if not unset.isdisjoint(stream.words(variable.span)) and unset.isdisjoint(variable.names):
                unset.update(variable.names)
                edits.erase(i for i in variable.span if stream.texts[i] in ("const", "constant", "constexpr", "static"))
                for _, piece in declarators(stream, variable.span[:-1]):
                    edits.erase(range(stream.before(piece, "=").stop, piece.stop))
        for index in part.places([IS_DEFINED]):
            if stream.texts[index + 2] not in self.catalog.constants or stream.texts[index + 3] != ")":
                raise stream.error(index, f"{IS_DEFINED} takes the name of a function constant")
            if edits.current(index):
                edits.replace_all(
                    range(index, index + 4), str(stream.texts[index + 2] in self.request.constants).lower()
                )

    def _use_plain_barriers(self, part: Part, edits: Edits) -> None:
        """The CPU runs a kernel as loops only if it sees where its barriers are."""
        texts = self.stream.texts
        for index in part.places({"threadgroup_barrier"} - self.library.by_name.keys()):
            start = index - 2 * (texts[index - 2 : index] == ["metal", "::"])
            arguments = self.stream.inside(index + 1)
            if (
                texts[index + 1] == "("
                and "mem_flags" in (words := set(self.stream.words(arguments)))
                and words <= _BARRIER_WORDS
            ):
                edits.replace_all(range(start, arguments.stop + 1), "__syncthreads()")

    def _rewrite(self, part: Part, edits: Edits, entries: list[Kernel]) -> tuple[str, dict[str, str]]:
        """Returns the helpers that the result needs before it, and the functions that it refuses to call."""
        respell(edits, part.spans)
        self._fix_constants(part, edits)
        self._use_plain_barriers(part, edits)
        place_variables(part, edits)
        helpers = expressions.rewrite_swizzles(part, edits) + defer_anonymous_structs(part, edits)
        helpers += rewrite_unaligned_reads(part, edits)
        expressions.rewrite_ranges(part, edits)
        gone, refused = merge_overloads(part, edits)
        lanes = dict.fromkeys((each.declaration for each in entries), "")
        if simd_functions(part.words):
            tracker = Tracker(part, edits, gone, list(lanes))
            for kernel in entries:
                named = (each for each in kernel.parameters if each.name is not None)
                uniform = {p.name or 0: p.role != "threadgroup" and p.position not in DIFFER_BY_LANE for p in named}
                lanes[kernel.declaration] = tracker.follow_kernel(kernel.declaration, uniform)
            tracker.follow_the_rest()
        if any(name in header for header in self._headers(part.words) for name in ("half", "bfloat", "narrow")):
            expressions.rewrite_conditionals(part, edits, gone)
            prefer_float_for_half(part, edits)
        in_warps = any(word.startswith(("simd", "quad_")) and word in standard_names() for word in part.words)
        scalars = {
            name: self._fragment_text(self.library.fragment(text, self.kernel.declaration))
            for name, text in self.request.scalars.items()
        }
        for kernel in entries:
            bounds = kernel.attributes.get("max_total_threads_per_threadgroup")
            limit = (
                self._fragment_text(self.library.fragment(spell(bounds.arguments), kernel.declaration))
                if bounds
                else ""
            )
            entry = Entry(kernel, edits, self.interface, in_warps)
            entry.rewrite(self._threadgroups(kernel), scalars, limit, lanes[kernel.declaration])
        return helpers, refused

    @staticmethod
    def _headers(words: set[str]) -> set[str]:
        names = {*words, *(name for word in words if word for name in names_in_literal(word))}
        return {header for name in names.intersection(standard_names()) for header in standard_names()[name]}

    def unit(self) -> Unit:
        declaration, stream = self.kernel.declaration, self.stream
        assert declaration.name is not None and declaration.parameters is not None
        part, edits = Part(self.library, self.needed | self.graph.unused, self.outside_words), Edits(stream)
        helpers, refused = self._rewrite(part, edits, self.kernels)
        # A kernel often has the name of a function that it calls.
        name = edits.current(declaration.name) + "__kernel" * self.is_called
        for kernel in self.kernels:
            edits.replace(kernel.declaration.name or 0, name)
        if declaration.template == range(0):
            edits.erase(
                [
                    *range(declaration.span.start, declaration.start),
                    *range(declaration.name + 1, declaration.parameters),
                ]
            )
        takes_array = any(p.role == "value" and "[" in stream.words(p.span) for p in self.kernel.parameters)
        headers = [
            "metal/dispatch.h",
            *["metal/expressions.h"] * bool(part.words & {"?", "..."}),
            *sorted(self._headers(part.words | ({"array"} if takes_array else set()))),
        ]
        sources = self.library.sources
        text = "".join(
            [
                "#define __KK_THREAD_ELEMENTS\n" * ("thread_elements" in part.words),
                *(f"#include <{header}>\n" for header in headers),
                f'\n#line 1 "{next(iter(sources))}"\nnamespace {NAMESPACE} {{\n{helpers}',
                edits.write(part.spans, {source: label for label, source in sources.items()}),
                "}\n",
            ]
        )
        arguments = ", ".join(self._fragment_text(each, qualified=True) for each in self.arguments)
        names = (*(each.label for each in self.kernel.buffers), *self.interface.hidden_parameters)
        classes = self._classes_behind_parameters(part)
        return Unit(
            text=text,
            headers=(),
            kernels=(
                UnitKernel(
                    "::".join([NAMESPACE, *declaration.scope, name]),
                    f"<{arguments}>" * bool(declaration.template),
                    names,
                    False,
                ),
            ),
            variables=(),
            fields=tuple(
                sorted({"__elements", *(_renamed(f) for each in classes.values() for own in each for f in own)})
            ),
            shadowed_fields=(),
            struct_fields=classes,
            words=frozenset(part.words & {"volatile"}),
            system_headers=frozenset(headers),
            sources=sources,
            metal=self.interface._replace(ambiguous_functions=refused),
        )

    def _classes_behind_parameters(self, part: Part) -> dict[str, list[list[str]]]:
        """The fields of each, by its name, for the probe to look for."""
        names = {word for each in self.kernel.buffers for word in self.stream.words(each.span)} | self.outside_words
        names.update(self.stream.words(self.kernel.declaration.template or range(0)))
        found: dict[str, list[list[str]]] = {}
        reached, _ = self.graph.closure((), names)
        for each in (inner for outer in part.declarations if outer in reached for inner in outer.with_members()):
            if each.members and each.names:
                found.setdefault(each.names[0], []).append(sorted(_fields_of(each) & part.fields))
        return found


def _fields_of(declaration: Declaration) -> set[str]:
    """With those of its anonymous structs and unions."""
    members = [each for each in declaration.members if each.kind in ("variable", "type")]
    return {name for each in members for name in (each.names or _fields_of(each))}


def _renamed(name: str) -> str:
    return RENAMED * (name in CUDA_NAMES) + name
