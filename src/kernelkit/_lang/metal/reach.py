"""The part of a library that one kernel needs.

Only that part is translated and compiled, so a kernel of a large file compiles as quickly as it would alone, and
a neighbour that uses textures does not stand in its way. Names decide, so all overloads of a name come along.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from kernelkit._lang.metal.declarations import Declaration, read_declaration
from kernelkit._lang.metal.library import Library
from kernelkit._lang.metal.vocabulary import refused_feature, standard_names
from kernelkit._lang.tokens import is_name, tokenize

# Declarations that no kernel uses are compiled along, so that their errors are found, unless that would cost much.
_MOST_UNUSED_TOKENS = 2000
_CALLED = "("  # marks a name that is followed by arguments


class Graph:
    """What each declaration of a library mentions."""

    def __init__(self, library: Library) -> None:
        self.library, self.stream = library, library.stream
        self._mentions: dict[Declaration, set[str]] = {}
        self._needed_by: dict[str, list[Declaration]] = {}
        self._always: list[Declaration] = []
        for declaration in library.declarations:
            keys = self._keys(declaration)
            for key in keys or ():
                self._needed_by.setdefault(key, []).append(declaration)
            if keys is None and self.refusal(declaration) is None:
                self._always.append(declaration)

    def _keys(self, declaration: Declaration) -> list[str] | None:
        """The names that bring it in; None if it is always needed."""
        if declaration.kind == "instance":
            return []
        if declaration.stage:
            return [name + _CALLED for name in declaration.names[:1]]
        if declaration.kind == "frame":
            return None
        # The library may use its own templates' specialisations, and a range-based `for` uses `begin` and `end`.
        is_implied = declaration.template is not None and declaration.kind != "function"
        is_implied &= not standard_names().keys().isdisjoint(declaration.names) and self._specialises(declaration)
        if declaration.names and not is_implied and declaration.names[0] not in ("begin", "end"):
            return declaration.names
        # An operator or an assertion is used without a mention, and so comes with the classes that it is about.
        about = self.stream.inside(declaration.parameters) if declaration.parameters else declaration.span
        if declaration.parameters:
            names = {self.stream.texts[index] for index in self.stream.walk(about)}
        else:
            names = self.stream.names(self.stream.before(about, "{")) - set(declaration.names)
        classes = [
            each.names[0] for name in names for each in self.library.by_name.get(name, ()) if each.kind == "type"
        ]
        return classes + declaration.names if classes else None

    def _specialises(self, declaration: Declaration) -> bool:
        texts = self.stream.texts
        head = self.stream.before(range(declaration.start, declaration.span.stop), "{", "=")
        return any(texts[index] == declaration.names[0] and texts[index + 1] == "<" for index in head)

    def mentions(self, declaration: Declaration) -> set[str]:
        if declaration not in self._mentions:
            texts, span = self.stream.texts, declaration.span
            found = self._mentions[declaration] = set()
            for index in span:
                if texts[index] in self.library.by_name and texts[index - 1] not in (".", "->"):
                    is_call = texts[index + 1] in ("(", "<") and not (declaration.stage and index == declaration.name)
                    found.update((texts[index], texts[index] + _CALLED * is_call))
                if count := self.stream.unrolls.get(index):
                    found.update(token.text for token in tokenize(count))
            attributes = self.stream.attributes_in(span[:-1])
            found.update(token.text for each in attributes for token in each.arguments)
        return self._mentions[declaration]

    def refusal(self, declaration: Declaration) -> tuple[int, str] | None:
        """Its first use of something that has no translation."""
        texts = self.stream.texts
        for index in declaration.span:
            feature = texts[index][0] in "tdsmcrivoepaf" and refused_feature(texts[index], texts[index + 1])
            if feature and texts[index] not in self.library.by_name and texts[index - 1] not in (".", "->"):
                return index, feature
        return None

    def closure(self, roots: Iterable[Declaration], names: Iterable[str] = ()) -> tuple[set[Declaration], set[str]]:
        """With the names that led there."""
        found, seen = set[Declaration](), set(names)
        pending = [*roots, *(each for name in seen for each in self._needed_by.get(name, ()))]
        while pending:
            declaration = pending.pop()
            if declaration not in found:
                found.add(declaration)
                for name in self.mentions(declaration) - seen if declaration.kind != "frame" else ():
                    seen.add(name)
                    pending += self._needed_by.get(name, ())
        return found, seen

    def needed(self, roots: Iterable[Declaration], names: Iterable[str]) -> tuple[set[Declaration], bool]:
        """With whether any of that calls the first root."""
        first, *others = roots
        found, seen = self.closure([first, *others, *self._always], names)
        return found, first.names[0] + _CALLED in seen

    @cached_property
    def unused(self) -> set[Declaration]:
        """The main file's declarations that no kernel needs, with all that they need."""
        declarations, sites = self.library.declarations, self.stream.sites
        used, _ = self.closure(each for each in declarations if each.stage or each.kind == "instance")
        own = (
            each for each in declarations if each not in used and sites[each.span.start].source is self.library.source
        )
        found, _ = self.closure(each for each in own if each.kind != "frame")
        is_cheap = sum(len(each.span) for each in found) <= _MOST_UNUSED_TOKENS
        return found if is_cheap and not any(each.stage or self.refusal(each) for each in found) else set()


class Part:
    """The declarations that are translated together."""

    def __init__(self, library: Library, declarations: set[Declaration], outside_words: set[str]) -> None:
        """The `outside_words` are those of template arguments and the like, which are not in the stream."""
        self.library, self.stream, self.outside_words = library, library.stream, outside_words
        self.declarations = sorted(declarations, key=lambda each: each.span.start)
        self.spans = [each.span for each in self.declarations]
        self.words = outside_words.union(*map(self.stream.words, self.spans))
        self.everything = [inner for each in self.declarations for inner in each.with_members()]
        for function in self.everything:
            if function.kind == "function" and function.body is not None:
                self.everything += (inner for each in self._local_classes(function) for inner in each.with_members())
        self.functions = [each for each in self.everything if each.kind == "function"]

    def _local_classes(self, function: Declaration) -> Iterable[Declaration]:
        stream, done = self.stream, 0
        body = stream.inside(function.body or 0)
        for index in body:
            if index >= done and stream.texts[index] in ("struct", "class", "union"):
                head = stream.before(range(index, body.stop), "{", ";", "(", "=", ")")
                if stream.texts[head.stop] == "{":
                    done = stream.closing(head.stop) + 1
                    yield read_declaration(stream, range(index, done), (*function.scope, str(index)), in_class=False)

    def places(self, words: Iterable[str]) -> list[int]:
        wanted, texts = self.words.intersection(words), self.stream.texts
        return [index for span in self.spans for index in span if texts[index] in wanted] if wanted else []

    @cached_property
    def fields(self) -> set[str]:
        """The names of all classes' members that each object has its own of."""
        members = (each for each in self.everything if each.is_member and each.kind in ("variable", "type"))
        own = (each for each in members if "static" not in self.stream.words(self.stream.before(each.span, "=", "{")))
        return {name for each in own for name in self._objects_of(each) if is_name(name)}

    def _objects_of(self, member: Declaration) -> list[str]:
        """Its names, less those of a type and of enumerators."""
        if member.kind != "type":
            return member.names
        after = range(self.stream.closing(member.body) + 1, member.span.stop) if member.body else range(0)
        return [name for name in member.names if name in self.stream.words(after)]
