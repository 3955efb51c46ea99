"""A source with its headers and macros: what it declares, and the text that a compiler gets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from kernelkit._lang.bundle import includes_for
from kernelkit._lang.includes import header_name
from kernelkit._lang.outline import KernelDeclaration, Outline
from kernelkit._lang.preprocessor import Preprocessor
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import Edit, Token, apply_edits, is_name, tokenize
from kernelkit._lang.unit import HEADER_FOLDER, Unit, UnitKernel, labelled
from kernelkit.errors import CompileError, KernelNotFound

# Kernels written for nvcc use these without an include, since its own headers bring them along.
_IMPLIED_HEADERS = {
    "stdint.h": r"u?int(8|16|32|64|ptr)_t|U?INT(8|16|32|64)_M(AX|IN)|SIZE_MAX",
    "limits.h": r"U?(INT|LONG|LLONG|SHRT|CHAR)_M(AX|IN)|CHAR_BIT",
    "float.h": r"(FLT|DBL)_(MAX|MIN|EPSILON)",
    "math.h": r"INFINITY|NAN|HUGE_VALF?|M_(PI|PI_2|PI_4|1_PI|2_PI|E|LOG2E|LOG10E|LN2|LN10|SQRT2|SQRT1_2|2_SQRTPI)",
    "sys/types.h": r"uint|ushort|ulong",
    "cuda_fp16.h": r"__half2?",
    "cuda_bf16.h": r"__nv_bfloat162?",
    "half_constants.h": r"CUDART_\w+_(FP|BF)16",
    "cuda_fp8.h": r"__nv_fp8_e4m3|__nv_fp8_e5m2",
}
_IMPLIED = re.compile("|".join(f"(?P<h{n}>{names})" for n, names in enumerate(_IMPLIED_HEADERS.values())))
_VECTOR_FIELDS = {"x", "y", "z", "w"}


class Document:
    def __init__(
        self, source: Source, include_dirs: Sequence[Path], predefined: Mapping[str, str], defines: Mapping[str, str]
    ) -> None:
        self._source = source
        self._defines = defines
        self._includes = includes_for(source, include_dirs)
        self._preprocessor = Preprocessor(self._includes, predefined, defines)
        try:
            self._preprocessor.run(source)
            self.outline = Outline(self._preprocessor.tokens)
        except RecursionError:
            raise CompileError(f"{source.name} is nested too deeply", file=source.name) from None
        self._headers: dict[Source, str] = {}
        self._edits = [Edit(line[0].source, line[1].start, line[-1].end, "") for line in self._preprocessor.overruled]
        self._redirect_includes()

    @cached_property
    def definitions(self) -> dict[str, list[KernelDeclaration]]:
        """Kernels by qualified name; several where one is overloaded."""
        found: dict[str, list[KernelDeclaration]] = {}
        for kernel in self.outline.kernels:
            if kernel.body is not None and kernel.instance is None:
                found.setdefault(kernel.name, []).append(kernel)
        return found

    @property
    def plain_kernels(self) -> list[tuple[KernelDeclaration, str]]:
        """Those that a program's shared module holds, as `unit` takes them."""
        return [(first, "") for first, *others in self.definitions.values() if not others and not first.template]

    @cached_property
    def words(self) -> frozenset[str]:
        """Every token of every file, in whichever branch."""
        sections = (s for source in (self._source, *self._headers) for s in self._includes.sections(source))
        return frozenset(token.text for section in sections for token in section).union(self.outline.syntax.texts)

    def is_macro(self, name: str) -> bool:
        return name in self._preprocessor.defined_names

    def could_be_macro(self, name: str) -> bool:
        """Whether the source uses the name, and does not declare it as something else."""
        declared = name in self.outline.declared_names or any(k.name == name for k in self.outline.kernels)
        return self.is_macro(name) or (is_name(name) and name in self.words and not declared)

    def find(self, name: str | None) -> KernelDeclaration:
        """The kernel whose qualified name is, or ends with, `name`; the only one if there is no name."""
        names = list(self.definitions)
        fitting = names if name is None else [name] if name in names else [n for n in names if n.endswith(f"::{name}")]
        listing = f"its kernels are {', '.join(names)}" if names else "it defines no __global__ function"
        if len(fitting) != 1:
            problem = f"has no kernel {name!r}" if name else "has no kernel"
            if fitting:
                problem = f"has several kernels named {name!r}" if name else "has several kernels, so name one"
            raise KernelNotFound(f"{self._source.name} {problem}; {listing}")
        first, *others = self.definitions[fitting[0]]
        if others:
            raise KernelNotFound(f"{first.name} is overloaded in {self._source.name}; give each its own name")
        return first

    def insertion(self, index: int, text: str, after: bool) -> Edit | None:
        """An edit beside one of the outline's tokens; None if a macro produced that token."""
        token = self._preprocessor.tokens[index]
        if token is not self._preprocessor.sites[index]:
            return None
        place = token.end if after else token.start
        return Edit(token.source, place, place, text)

    def appendix(self, text: str) -> Edit:
        end = len(self._source.text)
        return Edit(self._source, end, end, f"\n\n{text}")

    def unit(self, kernels: Sequence[tuple[KernelDeclaration, str]], edits: Sequence[Edit] = ()) -> Unit:
        """`kernels` pairs each with its template arguments."""
        syntax, variables = self.outline.syntax, self.outline.variables
        extra = " ".join([*(arguments for _, arguments in kernels), *self._defines.values()])
        words = self.words.union(token.text for token in tokenize(extra))
        mentioned = set[str]().union(*(variable.mentions for variable in variables.values()))
        for kernel, arguments in kernels:
            mentioned |= syntax.names(range(kernel.span.start, kernel.body or kernel.span.stop))
            mentioned.update(token.text for token in tokenize(arguments))
        types, fields = self.outline.types_behind(mentioned)
        fields |= _VECTOR_FIELDS
        implied = self._implied_headers(words)
        if "cuda::std::complex" in extra:
            implied.append("cuda/std/complex")
        sources = labelled([self._source, *self._headers])
        texts = [
            f'#line 1 "{label}"\n{apply_edits(source, [*self._edits, *edits])}\n' for label, source in sources.items()
        ]
        prologue = [f"#include <{header}>\n" for header in implied]
        prologue += [f"#define {name} {value}\n" for name, value in self._defines.items()]
        return Unit(
            text="".join([*prologue, texts[0]]),
            headers=tuple(zip(self._headers.values(), texts[1:], strict=True)),
            kernels=tuple(
                UnitKernel(
                    kernel.name,
                    arguments,
                    tuple(parameter.name for parameter in kernel.parameters),
                    any(parameter.is_pack for parameter in kernel.parameters[-1:]),
                )
                for kernel, arguments in kernels
            ),
            variables=tuple(variables),
            fields=tuple(sorted(fields)),
            shadowed_fields=tuple(sorted(filter(self.is_macro, fields))),
            struct_fields={
                name: [sorted(names) for names in self.outline.struct_fields[name]]
                for name in sorted(types.intersection(self.outline.struct_fields))
            },
            words=words,
            system_headers=frozenset([*self._preprocessor.system_headers, *implied]),
            sources=sources,
        )

    def _implied_headers(self, words: frozenset[str]) -> list[str]:
        """A header is left out if the source declares any of its names itself."""
        wanted, declined = set[str | None](), set[str | None]()
        for word in words:
            if match := _IMPLIED.fullmatch(word):
                own = word in self.outline.declared_names or self.is_macro(word)
                (declined if own else wanted).add(match.lastgroup)
        return [header for n, header in enumerate(_IMPLIED_HEADERS) if f"h{n}" in wanted - declined]

    def _redirect_includes(self) -> None:
        """Points every include of a user's header, in whichever branch, at our copy of it.

        The compiler still decides which branches count, yet reads nothing that the cache key lacks.
        """
        pending = [self._source]

        def name_of(header: Source) -> str:
            if header not in self._headers:
                # In a folder, or NVRTC would look for the header's own includes in the working one.
                self._headers[header] = f"{HEADER_FOLDER}/{len(self._headers)}.h"
                pending.append(header)
            return f'"{self._headers[header]}"'

        for line, (target, *others) in self._preprocessor.computed_includes.values():
            if others:
                raise line[0].error("this #include names another file each time it is read; spell the names out")
            if isinstance(target, Source):
                self._edits.append(Edit(line[0].source, line[2].start, line[-1].end, name_of(target)))
        while pending:
            source = pending.pop()
            for line, start in self._header_operands(source):
                header = header_name(line, start)
                if header and (found := self._includes.find(source, header)):
                    self._edits.append(
                        Edit(source, line[start].start, line[start + header.length - 1].end, name_of(found))
                    )
                elif header:
                    self._preprocessor.system_headers.add(header.name)

    def _header_operands(self, source: Source) -> Iterator[tuple[list[Token], int]]:
        for line in self._includes.sections(source):
            if line[0].text == "#":
                if line[1:2] and line[1].text == "include":
                    yield line, 2
                yield from ((line, n + 2) for n, token in enumerate(line) if token.text == "__has_include")
