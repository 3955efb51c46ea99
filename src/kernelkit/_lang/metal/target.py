"""The kernel that a request asks for: what it needs, whether it is well formed, and how a launch serves it."""

from __future__ import annotations

from kernelkit._lang.metal.catalog import IS_DEFINED, Catalog, Interface, Request
from kernelkit._lang.metal.descriptions import Uncertain, require
from kernelkit._lang.metal.kernels import Kernel, Parameter
from kernelkit._lang.metal.layout import Layouts
from kernelkit._lang.metal.library import MOST_INDEX
from kernelkit._lang.metal.reach import Graph
from kernelkit._lang.metal.vocabulary import refused_feature

_NARROW_TYPES = ("ushort", "uint16_t", "short")
_COUNT_ALL_THREADS = {"thread_position_in_grid", "threads_per_grid"}
_MOST_THREADS = (1 << 32) - 1024  # the surplus threads of the last block need positions too


class Target:
    def __init__(self, graph: Graph, catalog: Catalog, request: Request) -> None:
        self.graph, self.library, self.stream = graph, graph.library, graph.stream
        self.catalog, self.request = catalog, request
        self.kernel = self.library.kernels[catalog.entries[request.entry].definition]
        declaration = self.kernel.declaration
        # With its explicit specialisations, among which the compiler chooses.
        self.kernels = [self.kernel]
        for other in self.library.kernels if declaration.template else ():
            if other.name == self.kernel.name and other.declaration.template == range(0):
                self.kernels.append(other)
        self.arguments = [self.library.fragment(text, declaration) for text in request.arguments]
        self.outside_words = {word for fragment in self.arguments for word in fragment.texts}
        self.needed, self.is_called = graph.needed([each.declaration for each in self.kernels], self.outside_words)
        self._check_features()
        for kernel in self.kernels:
            self.library.indices(kernel, "buffer")
            for parameter in kernel.parameters:
                self._check_parameter(parameter)
        self.interface = self._interface()

    def _check_features(self) -> None:
        for each in sorted(self.needed, key=lambda each: each.span.start):
            if refusal := self.graph.refusal(each):
                raise self.stream.refusal(*refusal)
        for fragment in self.arguments:
            for index, text in enumerate(fragment.texts[:-1]):
                if text not in self.library.by_name and (feature := refused_feature(text, fragment.texts[index + 1])):
                    raise fragment.refusal(index, feature)

    def _check_parameter(self, parameter: Parameter) -> None:
        if parameter.role != "other":
            return
        words, place = self.stream.words(parameter.span), parameter.span.start
        if unknown := next((name for name in parameter.attributes if name not in ("buffer", "threadgroup")), None):
            raise self.stream.refusal(place, f"[[{unknown}]] on a kernel's parameter")
        structs = [each for word in words for each in self.library.by_name.get(word, ()) if each.members]
        if any(self.stream.attributes_in(each.span[1:-1]) for each in structs):
            raise self.stream.refusal(place, f"a struct of a kernel's parameters ({parameter.label})")
        problem = "must be a pointer or a reference into device or constant memory, or have a position attribute"
        raise self.stream.error(place, f"the kernel's parameter {parameter.label} {problem}")

    def threadgroups(self, kernel: Kernel) -> dict[str, int]:
        """The index of each threadgroup argument."""
        found = self.library.indices(kernel, "threadgroup")
        if None not in found.values():
            return {name: index or 0 for name, index in found.items()}
        try:
            return self._worked_out_threadgroups(kernel)
        except (Uncertain, RecursionError):
            feature = "a [[threadgroup(n)]] whose index is no plain number"
            raise self.stream.refusal(kernel.declaration.start, feature) from None

    def _worked_out_threadgroups(self, kernel: Kernel) -> dict[str, int]:
        """With the names of classes' members and of template parameters."""
        layouts, found = Layouts(self.library), dict[str, int]()
        scope = layouts.scope_of(kernel, [each.texts[:-1] for each in self.arguments] * bool(kernel.template))
        for parameter in (each for each in kernel.parameters if each.role == "threadgroup"):
            require("threadgroup" in parameter.attributes)
            index = layouts.integer([token.text for token in parameter.attributes["threadgroup"].arguments], scope)
            require(0 <= index <= MOST_INDEX and index not in found.values())
            found[parameter.label] = index
        return found

    def _interface(self) -> Interface:
        texts, constants = self.stream.texts, self.library.function_constants
        optional = {texts[index + 2] for each in self.needed for index in each.span if texts[index] == IS_DEFINED}
        used = [name for name, (declaration, _) in constants.items() if declaration in self.needed]
        declared = [(each.span, each.position) for each in self.kernel.parameters]
        declared += [(each.span, position) for each, position in self.library.positions.items() if each in self.needed]
        narrow = {
            position
            for span, position in declared
            if any(word.rstrip("23") in _NARROW_TYPES for word in self.stream.words(span))
        }
        reads_arrays = any(each.is_const for each in self.kernel.buffers if each.role != "value")
        return Interface(
            threadgroups=sorted(set(self.threadgroups(self.kernel).values())),
            unset_constants=[name for name in used if name not in self.request.constants and name not in optional],
            most_threads=(1 << 16) - ("threads_per_grid" in narrow) if narrow & _COUNT_ALL_THREADS else _MOST_THREADS,
            most_groups=1 << 16 if "threadgroup_position_in_grid" in narrow else 1 << 32,
            assumes_no_overlap=reads_arrays and not self.request.may_overlap,
        )
