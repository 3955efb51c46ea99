"""A Metal source, preprocessed and taken apart into declarations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from kernelkit._lang.conditions import evaluate
from kernelkit._lang.includes import Includes
from kernelkit._lang.metal.catalog import IS_DEFINED
from kernelkit._lang.metal.declarations import Declaration, declarators, read_scope
from kernelkit._lang.metal.kernels import Kernel, Parameter, read_kernel
from kernelkit._lang.metal.positions import POSITIONS
from kernelkit._lang.metal.preprocessing import MetalPreprocessor
from kernelkit._lang.metal.stream import Attribute, Stream
from kernelkit._lang.metal.vocabulary import OTHER_SPELLINGS, SCALARS
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import is_name, tokenize
from kernelkit._lang.unit import labelled

MOST_INDEX = 30
_MOST_SUBSTITUTED_WORDS = 10_000
_INTEGER_TYPES = {*SCALARS, *OTHER_SPELLINGS} - {"bool", "half", "bfloat", "float"}


class Library:
    def __init__(
        self, source: Source, includes: Includes, predefined: Mapping[str, str], defines: Mapping[str, str]
    ) -> None:
        self.source, self.includes, self.defines = source, includes, defines
        self.preprocessor = MetalPreprocessor(includes, predefined, defines)
        self.preprocessor.run(source)
        self.stream = Stream(self.preprocessor.tokens, self.preprocessor.sites)
        self.declarations = read_scope(self.stream, range(len(self.stream.tokens)))
        self.by_name: dict[str, list[Declaration]] = {}
        for declaration in self.declarations:
            for name in declaration.names if declaration.kind != "instance" else ():
                self.by_name.setdefault(name, []).append(declaration)
        self.kernels: list[Kernel] = [
            read_kernel(self.stream, each, self.spelled_out)
            for each in self.declarations
            if each.stage == "kernel" and each.body is not None
        ]

    @property
    def sources(self) -> dict[str, Source]:
        return labelled(dict.fromkeys([self.source, *filter(None, self.includes.looked_at.values())]))

    def fragment(self, text: str, near: Declaration) -> Stream:
        """Metal text from outside the source, such as a template argument. Its errors are reported at `near`."""
        site = self.stream.sites[near.name or near.start]
        tokens = self.preprocessor.expanded([site.replaced(token.text) for token in tokenize(text)])
        return Stream(tokens, [site] * len(tokens))

    def spelled_out(self, name: str, depth: int = 8) -> list[str]:
        """The words, outside brackets, that a plain type alias stands for; any other word as it is."""
        alias = next((each for each in self.by_name.get(name, ()) if each.kind == "alias" and not each.template), None)
        if alias is None or not depth:
            return [name]
        words = [self.stream.texts[index] for index in self.stream.walk_declaration(alias.span[:-1])]
        words = words[3:] if words[0] == "using" else [word for word in words if word not in ("typedef", name)]
        found: list[str] = []
        for word in words:
            found += self.spelled_out(word, depth - 1)
            if len(found) > _MOST_SUBSTITUTED_WORDS:
                raise self.stream.error(alias.span.start, f"{name} stands for more words than a type can have")
        return found or [name]

    @cached_property
    def function_constants(self) -> dict[str, tuple[Declaration, Attribute]]:
        variables = (each for each in self.declarations if each.kind == "variable" and each.names)
        found = ((each, self.stream.attributes_in(each.span[:-1])) for each in variables)
        return {
            declaration.names[0]: (declaration, attribute)
            for declaration, attributes in found
            for attribute in attributes
            if attribute.name == "function_constant"
        }

    @cached_property
    def positions(self) -> dict[Declaration, str]:
        """The variables at program scope that have a position attribute."""
        variables = (each for each in self.declarations if each.kind == "variable" and each.names)
        found = (
            (each, attribute.name) for each in variables for attribute in self.stream.attributes_in(each.span[:-1])
        )
        return {declaration: name for declaration, name in found if name in POSITIONS}

    def _value_of(self, name: str) -> list[str] | None:
        """What a constant or an enumerator outside functions is defined as."""
        stream = self.stream
        declaration, *others = self.by_name.get(name, [None])
        if declaration is None or others or declaration.template:
            return None
        if declaration.kind == "variable":
            for place, piece in declarators(stream, range(declaration.start, declaration.span.stop - 1)):
                if place is not None and stream.texts[place : place + 2] == [name, "="]:
                    value, type_ = stream.texts[place + 2 : piece.stop], stream.words(range(declaration.start, place))
                    is_narrow = any(word in type_ for word in ("char", "uchar", "short", "ushort")) and len(value) > 1
                    return ["!", "!", "(", *value, ")"] if "bool" in type_ else None if is_narrow else value
        elif declaration.kind == "type" and declaration.body and "enum" in stream.words(declaration.span[:2]):
            base, steps = ["0"], -1
            for piece in stream.split(stream.inside(declaration.body)):
                base, steps = (stream.words(piece[2:]), 0) if len(piece) > 2 else (base, steps + 1)
                if stream.texts[piece.start] == name:
                    return ["(", *base, ")", "+", str(steps)]
        return None

    def substituted(self, words: Sequence[str]) -> list[str]:
        """An expression with constants and enumerators replaced by their values, as far as they are known."""
        done: list[str] = []
        pending = list(words)[::-1]
        while pending and len(done) + len(pending) < _MOST_SUBSTITUTED_WORDS:
            word = pending.pop()
            if pending[-1:] == ["::"] and is_name(word):
                pending.pop()
            elif done[-2:-1] != [IS_DEFINED] and (value := self._value_of(word)):
                pending += [")", *reversed(value), "("]
            else:
                done.append(word)
        return done + pending[::-1]

    def integer(self, words: Sequence[str]) -> int | None:
        """The value of a constant expression, if it is plain arithmetic."""
        texts = self.substituted(words)
        # A conversion keeps the small values that this is asked for.
        casts: set[int] = set()
        for n, text in enumerate(texts):
            if text not in _INTEGER_TYPES:
                continue
            if texts[n + 1 : n + 2] == ["("]:
                casts.add(n)
            elif texts[n - 2 : n + 2] == ["static_cast", "<", text, ">"]:
                casts.update(range(n - 2, n + 2))
            elif texts[n - 1 : n + 3] == ["(", text, ")", "("]:
                casts.update(range(n - 1, n + 2))
        texts = [text for n, text in enumerate(texts) if n not in casts]
        try:
            return None if any(t.isidentifier() and t not in ("true", "false") for t in texts) else evaluate(texts)
        except (ValueError, RecursionError):
            return None

    def indices(self, kernel: Kernel, table: str) -> dict[str, int | None]:
        """The `buffer` or `threadgroup` index of each such parameter; None where it is no plain arithmetic.

        A parameter without one gets the first that is free.
        """
        members = [each for each in kernel.parameters if (each.is_buffer if table == "buffer" else each.role == table)]
        indices: dict[str, int | None] = {}
        owners: dict[int | None, Parameter] = {}
        for parameter in members:
            if attribute := parameter.attributes.get(table):
                if not attribute.arguments:
                    raise self.stream.error(parameter.span.start, f"[[{table}]] takes an index")
                index = indices[parameter.label] = self.integer([token.text for token in attribute.arguments])
                other = owners.setdefault(index, parameter)
                are_alternatives = all("function_constant" in each.attributes for each in (parameter, other))
                if index is not None and other is not parameter and not are_alternatives:
                    problem = f"{other.label} and {parameter.label} are both [[{table}({index})]]"
                    raise self.stream.error(parameter.span.start, problem)
        free = (index for index in range(len(members) + 1) if index not in owners)
        for parameter in members:
            if parameter.label not in indices:
                indices[parameter.label] = next(free)
            if not 0 <= (indices[parameter.label] or 0) <= MOST_INDEX:
                problem = f"{parameter.label} has the {table} index {indices[parameter.label]}; Metal has 0 to 30"
                raise self.stream.error(parameter.span.start, problem)
        return indices
