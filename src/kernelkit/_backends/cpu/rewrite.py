"""Rewrites the few CUDA constructs that no macro can express, in the host preprocessor's output."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from kernelkit._lang import probe
from kernelkit._lang.outline import KernelDeclaration, Outline
from kernelkit._lang.source import Source
from kernelkit._lang.syntax import Syntax
from kernelkit._lang.tokens import Edit, apply_edits, split_lines
from kernelkit._lang.unit import Unit
from kernelkit.errors import KernelNotFound

DYNAMIC_SHARED_TAG = "__kk_dynamic"
_LINE_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.MULTILINE)
_POSITIONS = {
    "threadIdx": "const uint3 threadIdx = __kk_place.thread;",
    "blockIdx": "const uint3 blockIdx = __kk_place.block;",
    "blockDim": "const dim3 blockDim = __kk_place.block_size;",
    "gridDim": "const dim3 gridDim = __kk_place.grid_size;",
}
_ASM = ("asm", "__asm", "__asm__")
_KERNEL_ATTRIBUTES = ("__launch_bounds__", "__cluster_dims__", "__block_size__")
_LOOKS_BLOCKING = re.compile(r"__syncthreads.*|.*_sync|__syncwarp|__activemask|sync|tiled_partition|volatile")


@dataclass(frozen=True)
class Rewritten:
    text: str
    inline_ptx: list[tuple[str, int]]  # the file and line behind each `ptx_<n>` mark
    uses_volatile: bool
    likely_blocking: list[bool]  # a guess for each of the unit's kernels
    uses_clusters: list[bool]


def bound_function(index: int) -> str:
    """Gives the `__launch_bounds__` of the unit's kernel of that index; it has the same template parameters."""
    return f"__kk_bound_{index}"


class _Rewriter:
    def __init__(self, preprocessed: str, unit: Unit) -> None:
        self.unit = unit
        self.markers = list(_LINE_MARKER.finditer(preprocessed))
        self.full = preprocessed
        # Our own headers are blanked, not cut, so that places in both texts agree.
        pieces, ends = [], [*(marker.start() for marker in self.markers[1:]), len(preprocessed)]
        for marker, end in zip(self.markers, ends, strict=True):
            own = preprocessed[marker.end() : end] if marker[2] in unit.sources else ""
            pieces.append(own.rjust(end - marker.start()))
        self.source = Source.generated("".join(pieces).rjust(len(preprocessed)))
        tokens = [token for line in split_lines(self.source) if line[0].text != "#" for token in line]
        self.outline = Outline(tokens)
        self.syntax: Syntax = self.outline.syntax
        self.texts = self.syntax.texts
        self.changes: list[tuple[int, int, str]] = []
        self.inline_ptx: list[tuple[str, int]] = []

    def replace(self, first: int, last: int, text: str = "") -> None:
        """Token by token, so that line ends and markers between them stay."""
        for index in range(first, last + 1):
            token = self.syntax.tokens[index]
            self.changes.append((token.start, token.end, text if index == first else ""))

    def insert(self, index: int, text: str, after: bool = False) -> None:
        token = self.syntax.tokens[index]
        self.changes.append((token.end, token.end, text) if after else (token.start, token.start, text))

    def place(self, index: int) -> tuple[str, int]:
        start = self.syntax.tokens[index].start
        marker = self.markers[bisect_right(self.markers, start, key=re.Match.start) - 1]
        return self.unit.sources[marker[2]].name, int(marker[1]) + self.full.count("\n", marker.end(), start)

    def occurrences(self, *words: str) -> Iterator[int]:
        return (index for index, text in enumerate(self.texts) if text in words)

    def rewrite_kernel(self, kernel: KernelDeclaration) -> None:
        syntax, texts = self.syntax, self.texts
        if kernel.instance is not None and "<" not in syntax.words(kernel.span)[:2]:
            # An explicit instantiation would only cost time: the entry instantiates what is launched.
            return self.replace(kernel.span.start, kernel.span.stop - 1)
        head = list(syntax.walk(range(kernel.span.start, kernel.body or kernel.span.stop)))
        for index in head:
            if texts[index] == "__global__":
                is_inline = any(texts[other] in ("inline", "__inline__") for other in head)
                self.replace(index, index, "" if is_inline else "inline")
            elif texts[index] in _KERNEL_ATTRIBUTES:
                self.replace(index, syntax.closing(index + 1))
        opening = kernel.parameter_list
        self.insert(opening, "const ::__kk::Place __kk_place" + "," * bool(kernel.parameters), after=True)
        if not kernel.parameters and texts[opening + 1] == "void":
            self.replace(opening + 1, opening + 1)
        if kernel.body is not None and not self.has_nested_function(kernel.body):
            own = {parameter.name for parameter in kernel.parameters}
            copies = [copy for name, copy in _POSITIONS.items() if name not in own]
            self.insert(kernel.body, "{" + "".join(copies))
            self.insert(syntax.closing(kernel.body), "}", after=True)
        return None

    def has_nested_function(self, body: int) -> bool:
        """A lambda or a local class could not see local copies of threadIdx and the like."""
        texts = self.texts
        return any(
            texts[index] in ("struct", "class", "union") or (texts[index] == "]" and texts[index + 1] in ("(", "{"))
            for index in self.syntax.inside(body)
        )

    def add_bound(self, index: int, definition: KernelDeclaration) -> None:
        syntax = self.syntax
        declarations = [k for k in self.outline.kernels if k.name == definition.name and k.instance is None]
        bounds = next((k.launch_bounds for k in reversed(declarations) if k.launch_bounds is not None), None)
        value = "0" if bounds is None else syntax.spell(syntax.split(syntax.inside(bounds + 1))[0])
        head = syntax.spell(definition.template_head) if definition.template_head else ""
        function = f"{head} constexpr long long {bound_function(index)}() {{ return {value}; }} "
        self.insert(definition.span.start, function)
        if definition.scope:
            trailer = next(marker.end() for marker in self.markers if marker[2] == probe.TRAILER_NAME)
            self.changes.append((trailer, trailer, f"using {'::'.join(definition.scope)}::{bound_function(index)};"))

    def rewrite_shared(self, index: int) -> None:
        syntax, texts = self.syntax, self.texts
        start = index
        while texts[start - 1] not in (";", "{", "}", ":", ""):
            start -= 1
        statement = syntax.before(range(start, len(texts) - 1), ";")
        storage = [i for i in syntax.walk(statement) if texts[i] in ("extern", "static")]
        for keyword in storage:
            self.replace(keyword, keyword + texts[keyword + 1].startswith('"'))
        self.replace(index, index, "static thread_local")
        if not any(texts[keyword] == "extern" for keyword in storage):
            return
        for number, declarator in enumerate(syntax.split(statement)):
            name = syntax.declared_name(declarator, typed=number > 0)
            if name is not None:
                self.replace(name, name, f"(&{texts[name]})")
                tag = f'__attribute__((abi_tag("{DYNAMIC_SHARED_TAG}")))'
                self.insert(declarator.stop, f" {tag} = ::__kk::dynamic_shared<decltype({texts[name]})>()")

    def rewrite_asm(self, index: int) -> None:
        opening = index + 1 + ("volatile" in self.texts[index + 1])
        if self.texts[opening] != "(":
            return
        template = self.syntax.words(self.syntax.before(self.syntax.inside(opening), ":", "::"))
        replacement = '"" ::: "memory"'
        if any(piece.strip('" ') for piece in template):
            replacement = f'".set __kk_mark_ptx_{len(self.inline_ptx)}, 1"'
            self.inline_ptx.append(self.place(index))
        self.replace(index, self.syntax.closing(opening), f"__asm__ __volatile__({replacement})")

    def run(self) -> Rewritten:
        likely_blocking, uses_clusters = [], []
        kernels = self.outline.kernels
        in_kernels = {index for kernel in kernels for index in kernel.span}
        helpers = {text for index, text in enumerate(self.texts) if index not in in_kernels}
        for index, wanted in enumerate(self.unit.kernels):
            definitions = [k for k in kernels if k.name == wanted.name and k.body is not None and k.instance is None]
            if not definitions:
                raise KernelNotFound(f"the source does not define {wanted.name} when compiled for the CPU")
            self.add_bound(index, definitions[0])
            words = set(self.syntax.words(definitions[0].span))
            likely_blocking.append(any(map(_LOOKS_BLOCKING.fullmatch, words | helpers)))
            uses_clusters.append("__cluster_dims__" in words)
        for kernel in kernels:
            self.rewrite_kernel(kernel)
        for index in self.occurrences("__shared__"):
            self.rewrite_shared(index)
        for index in self.occurrences(*_ASM):
            self.rewrite_asm(index)
        uses_volatile = any(self.texts[index - 1] not in _ASM for index in self.occurrences("volatile"))
        whole = Source.generated(self.full)
        text = apply_edits(whole, (Edit(whole, *change) for change in self.changes))
        return Rewritten(text, self.inline_ptx, uses_volatile, likely_blocking, uses_clusters)


def rewrite(preprocessed: str, unit: Unit) -> Rewritten:
    return _Rewriter(preprocessed, unit).run()
