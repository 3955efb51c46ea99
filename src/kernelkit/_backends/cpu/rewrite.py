"""Rewrites the few CUDA constructs that no macro can express, in the host preprocessor's output."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from kernelkit._backends.cpu.fission import Changes, cut_into_loops
from kernelkit._backends.cpu.preprocessed import Preprocessed
from kernelkit._lang.outline import KernelDeclaration
from kernelkit._lang.tokens import apply_edits
from kernelkit._lang.unit import TRAILER_NAME, Unit
from kernelkit.errors import KernelNotFound

# How a kernel is entered; see include/cpu/builtin/entry.h.
Form = Literal["block", "loop", "fiber"]

DYNAMIC_SHARED_TAG = "__kk_dynamic"
_POSITIONS = {
    "threadIdx": "const ::uint3 threadIdx = __kk_place.thread;",
    "blockIdx": "const ::uint3 blockIdx = __kk_place.block;",
    "blockDim": "const ::dim3 blockDim = __kk_place.block_size;",
    "gridDim": "const ::dim3 gridDim = __kk_place.grid_size;",
}
_NO_INSTRUCTION = re.compile(r'"\s*(//[^\\]*)?"')
_ASM = ("asm", "__asm", "__asm__")
_KERNEL_ATTRIBUTES = ("__launch_bounds__", "__cluster_dims__", "__block_size__")
_NEEDS_FIBERS = re.compile(
    r"__syncthreads_\w+|__\w+_sync|__syncwarp|active_lanes|__nanosleep|tiled_partition|coalesced_threads|volatile|atomicCAS"
    r"|_Lanes|simdgroup_(load|store|multiply\w*)|threadgroup_barrier|atomic_compare_exchange_\w+"
)


def bound_function(index: int) -> str:
    """Gives the `__launch_bounds__` of the unit's kernel of that index; it has the same template parameters."""
    return f"__kk_bound_{index}"


class Rewriter:
    def __init__(self, text: Preprocessed, unit: Unit, notes_returns: bool = False) -> None:
        self._unit, self._text, self._outline = unit, text, text.outline
        self._syntax, self._texts = text.syntax, text.syntax.texts
        self._changes = Changes()
        self._trailer = ""
        self._shared_declarations: set[tuple[int, str]] = set()
        self.inline_ptx: list[tuple[str, int]] = []  # the file and line behind each `ptx_<n>` mark
        self.uses_volatile = any(self._texts[index - 1] not in _ASM for index in text.occurrences("volatile"))
        self._wanted = [self._definition(kernel.name) for kernel in unit.kernels]
        self._loops = [self._cut(kernel) for kernel in self._wanted]
        for index, kernel in enumerate(self._wanted):
            self._add_bound(index, kernel)
        for kernel in self._outline.kernels:
            self._rewrite_kernel(kernel)
        for index in text.occurrences("__shared__"):
            self._rewrite_shared(index)
        for index in text.occurrences("__noinline__"):
            if self._texts[index - 1] not in ("(", ","):
                self._replace(index, index, "__attribute__((noinline))")
        for index in text.occurrences(*_ASM):
            self._rewrite_asm(index)
        for index in text.occurrences("return") if notes_returns else ():
            if self._texts[index + 1] == ";":  # as one statement that no `else` can join
                self._replace(index, index, "for (::__kk::sanitizer::note_early_return();;) return")

    def uses(self, index: int, word: str) -> bool:
        return word in self._syntax.words(self._wanted[index].span)

    def likely_form(self, index: int, may_cut: bool) -> Form:
        """A guess from the tokens, which saves a second compile when it is right."""
        words = self._outline.words_behind(self._wanted[index].span)
        if any(map(_NEEDS_FIBERS.fullmatch, words)):
            return "fiber"
        if may_cut and self._loops[index]:
            return "block"
        return "loop" if words.isdisjoint(("__syncthreads", "sync")) else "fiber"

    def kernel_at(self, file: str, line: int) -> int | None:
        """Which of the unit's kernels has that line."""
        for index, kernel in enumerate(self._wanted):
            if self._text.place(kernel.span.start) <= (file, line) <= self._text.place(kernel.span.stop - 1):
                return index
        return None

    def text(self, forms: Sequence[Form]) -> str:
        cut = [loops for loops, form in zip(self._loops, forms, strict=True) if loops and form == "block"]
        own, tokens = self._changes, self._syntax.tokens
        loops = Changes()
        for each in cut:
            loops.before |= each.before
            loops.instead |= each.instead
            loops.after |= each.after
        edits = []
        for index in {index for changes in (own, loops) for part in vars(changes).values() for index in part}:
            token = tokens[index]
            middle = own.before.get(index, "") + own.instead.get(index, token.text) + own.after.get(index, "")
            text = loops.before.get(index, "") + loops.instead.get(index, middle) + loops.after.get(index, "")
            edits.append(self._text.replacing(index, text))
        return apply_edits(self._text.whole, [*edits, self._text.prepending(TRAILER_NAME, self._trailer)])

    def _definition(self, name: str) -> KernelDeclaration:
        for kernel in self._outline.kernels:
            if kernel.name == name and kernel.body is not None and kernel.instance is None:
                return kernel
        raise KernelNotFound(f"the source does not define {name} when compiled for the CPU")

    def _cut(self, kernel: KernelDeclaration) -> Changes | None:
        # An explicit specialisation has a body of its own, which the same entry would call.
        bodies = [other for other in self._outline.kernels if other.name == kernel.name and other.body is not None]
        return None if len(bodies) > 1 or self._has_nested_function(kernel) else cut_into_loops(self._outline, kernel)

    def _replace(self, first: int, last: int, text: str = "") -> None:
        """Token by token, so that line ends and markers between them stay."""
        self._changes.instead.update({index: text * (index == first) for index in range(first, last + 1)})

    def _rewrite_kernel(self, kernel: KernelDeclaration) -> None:
        syntax, texts = self._syntax, self._texts
        if kernel.instance is not None and "<" not in syntax.words(kernel.span)[:2]:
            # An explicit instantiation would only cost time: the entry instantiates what is launched.
            self._replace(kernel.span.start, kernel.span.stop - 1)
            return
        head = list(syntax.walk(range(kernel.span.start, kernel.body or kernel.span.stop)))
        for index in head:
            if texts[index] == "__global__":
                is_inline = any(texts[other] in ("inline", "__inline__") for other in head)
                self._replace(index, index, "" if is_inline else "inline")
            elif texts[index] in _KERNEL_ATTRIBUTES:
                self._replace(index, syntax.closing(index + 1))
        opening = kernel.parameter_list
        self._changes.after[opening] = "const ::__kk::Place __kk_place" + "," * bool(kernel.parameters)
        if not kernel.parameters and texts[opening + 1] == "void":
            self._replace(opening + 1, opening + 1)
        if kernel.body is not None and not self._has_nested_function(kernel):
            own = {parameter.name for parameter in kernel.parameters}
            self._changes.before[kernel.body] = "{" + "".join(
                _POSITIONS[name] for name in _POSITIONS if name not in own
            )
            self._changes.after[syntax.closing(kernel.body)] = "}"

    def _has_nested_function(self, kernel: KernelDeclaration) -> bool:
        """A lambda or a local class could not see local copies of threadIdx and the like."""
        texts = self._texts
        return any(
            texts[index] in ("struct", "class", "union")
            or (texts[index] == "]" and texts[index + 1] in ("(", "{", "mutable"))
            for index in self._syntax.inside(kernel.body or 0)
        )

    def _add_bound(self, index: int, definition: KernelDeclaration) -> None:
        syntax = self._syntax
        declarations = [k for k in self._outline.kernels if k.name == definition.name and k.instance is None]
        bounds = next((k.launch_bounds for k in reversed(declarations) if k.launch_bounds is not None), None)
        arguments = [] if bounds is None else syntax.split(syntax.inside(bounds + 1))
        value = syntax.spell(arguments[0]) if arguments else "0"
        head = syntax.spell(definition.template_head) if definition.template_head else ""
        function = f"{head} constexpr long long {bound_function(index)}() {{ return {value}; }} "
        self._changes.before[definition.span.start] = function
        if definition.scope:
            self._trailer += f"using {'::'.join(definition.scope)}::{bound_function(index)};"

    def _rewrite_shared(self, index: int) -> None:
        syntax, texts = self._syntax, self._texts
        start = index
        while texts[start - 1] not in (";", "{", "}", ":", ""):
            start -= 1
        statement = syntax.before(range(start, len(texts) - 1), ";")
        # The same `extern` may be declared again and again, but not the reference that it becomes.
        declaration = syntax.enclosing(index), syntax.spell(statement)
        if declaration in self._shared_declarations and "extern" in syntax.words(statement):
            self._replace(statement.start, statement.stop - 1)
            return
        self._shared_declarations.add(declaration)
        storage = [i for i in syntax.walk(statement) if texts[i] in ("extern", "static")]
        for keyword in storage:
            self._replace(keyword, keyword + texts[keyword + 1].startswith('"'))
        self._replace(index, index, "static thread_local")
        if not any(texts[keyword] == "extern" for keyword in storage):
            return
        for number, declarator in enumerate(syntax.split(statement)):
            name = syntax.declared_name(declarator, typed=number > 0)
            if name is not None:
                self._replace(name, name, f"(&{texts[name]})")
                tag = f'__attribute__((abi_tag("{DYNAMIC_SHARED_TAG}")))'
                self._changes.after[declarator[-1]] = f" {tag} = ::__kk::dynamic_shared<decltype({texts[name]})>()"

    def _rewrite_asm(self, index: int) -> None:
        opening = index + 1 + ("volatile" in self._texts[index + 1])
        if self._texts[opening] != "(":
            return
        template = self._syntax.words(self._syntax.before(self._syntax.inside(opening), ":", "::"))
        replacement = '"" ::: "memory"'
        if not all(_NO_INSTRUCTION.fullmatch(piece) for piece in template):
            replacement = f'".set __kk_mark_ptx_{len(self.inline_ptx)}, 1"'
            label, line = self._text.place(index)
            self.inline_ptx.append((self._unit.sources[label].name if label in self._unit.sources else label, line))
        self._replace(index, self._syntax.closing(opening), f"__asm__ __volatile__({replacement})")
