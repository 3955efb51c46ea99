"""Finds the declaration that a name stands for, as far as that is certain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kernelkit._lang.metal.declarations import Declaration
from kernelkit._lang.metal.descriptions import require
from kernelkit._lang.metal.library import Library


class Argument(NamedTuple):
    """Of a template. It is worked out only if a layout depends on it."""

    is_type: bool
    words: Sequence[str]
    scope: Scope


@dataclass(frozen=True, eq=False)
class Scope:
    namespace: tuple[str, ...]
    place: int  # in the stream; what a namespace declares later is not seen
    outer: Scope | None = None  # of a template's parameters or a class's members
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    members: Sequence[Declaration] = ()
    owner: str = ""  # the class's full name

    def inner(
        self, arguments: Mapping[str, Argument] | None = None, members: Sequence[Declaration] = (), owner: str = ""
    ) -> Scope:
        return replace(self, outer=self, arguments=arguments or {}, members=members, owner=owner or self.owner)

    def qualified(self, name: str) -> str:
        return "::".join([self.owner, name] if self.owner else [*self.namespace, name])


class Found(NamedTuple):
    declaration: Declaration
    scope: Scope  # that it stands in


class Names:
    def __init__(self, library: Library) -> None:
        self._by_name, self._texts = library.by_name, library.stream.texts
        frames = (library.stream.words(each.span) for each in library.declarations if each.kind == "frame")
        self._used = {word for words in frames if words[:1] in (["using"], ["inline"]) for word in words}
        self._namespaces = {each.scope for each in library.declarations} | {("metal",)}

    def _only(self, candidates: Sequence[Declaration]) -> Declaration | None:
        """Several mean specialisations, overloads or a redeclaration."""
        defined = [each for each in candidates if each.kind == "type" and each.body is not None]
        if defined:  # beside which `struct S;` and `typedef struct S S;` add nothing
            candidates = [each for each in candidates if each in defined or each.kind not in ("type", "alias")]
        require(len(candidates) <= 1)
        return candidates[0] if candidates else None

    def _introduces(self, declaration: Declaration, name: str) -> bool:
        """A constructor does not introduce its class's name, nor a scoped enum those of its enumerators."""
        is_scoped = self._texts[declaration.start : declaration.start + 2] in (["enum", "class"], ["enum", "struct"])
        return declaration.kind != "function" and not (is_scoped and name != declaration.names[0])

    def member(self, name: str, scope: Scope) -> Found | None:
        members = [each for each in scope.members if name in each.names and self._introduces(each, name)]
        return Found(found, scope) if (found := self._only(members)) else None

    def _visible(self, name: str, place: int) -> list[Declaration]:
        earlier = (each for each in dict.fromkeys(self._by_name.get(name, ())) if each.span.start <= place)
        return [each for each in earlier if self._introduces(each, name)]

    def in_namespace(self, name: str, namespace: tuple[str, ...], place: int) -> Found | None:
        found = self._only([each for each in self._visible(name, place) if each.scope == namespace])
        return Found(found, Scope(found.scope, found.span.stop - 1)) if found else None

    def namespace(self, name: str, within: tuple[str, ...], is_qualified: bool) -> tuple[str, ...] | None:
        lengths = [len(within)] if is_qualified else range(len(within), -1, -1)
        return next((path for length in lengths if (path := (*within[:length], name)) in self._namespaces), None)

    def look_up(self, name: str, scope: Scope) -> Argument | Found | None:
        """None leaves the name to the standard library."""
        while scope.outer is not None:
            if found := scope.arguments.get(name) or self.member(name, scope):
                return found
            scope = scope.outer
        enclosing = [scope.namespace[:length] for length in range(len(scope.namespace), -1, -1)]
        homes = {each.scope for each in self._visible(name, scope.place)}
        nominated = [home for home in homes if home not in enclosing and home[-1] in self._used]
        direct = [home for home in enclosing if home in homes]
        # Where a using-directive stands decides which of them it hides.
        require(not nominated or (len(nominated) == 1 and not direct))
        return self.in_namespace(name, (direct or nominated)[0], scope.place) if direct or nominated else None
