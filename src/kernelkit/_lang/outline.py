"""The kernels, variables and struct fields that a source declares, by name. Types come from the compiler."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from kernelkit._lang.statements import declarations_in
from kernelkit._lang.syntax import Syntax
from kernelkit._lang.tokens import Token, is_name

_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__"}
_CLASS_KEYS = ("struct", "class", "union")
_NO_DATA = {"static", "typedef", "using", "friend", "template", "operator", "static_assert"}


@dataclass(frozen=True)
class TemplateParameter:
    name: str
    is_type: bool
    is_pack: bool
    span: range
    default: range | None


@dataclass(frozen=True)
class DeclaredParameter:
    name: str  # empty if it has none
    type: str
    is_pack: bool
    is_pointer: bool
    writable: bool
    pointee: str | None  # the `T` of `const T* __restrict__`


@dataclass(frozen=True)
class KernelDeclaration:
    """Numbers and ranges are places in the outline's tokens."""

    name: str  # qualified
    scope: tuple[str, ...]  # the namespaces that it stands in
    span: range
    template_head: range | None  # from `template` to its `>`
    template: tuple[TemplateParameter, ...]
    instance: str | None  # the `<float>` of an explicit instantiation or specialisation
    parameter_list: int
    parameters: tuple[DeclaredParameter, ...]
    launch_bounds: int | None
    body: int | None


@dataclass(frozen=True)
class DeclaredVariable:
    name: str  # qualified
    constant: bool  # kernels cannot write it
    mentions: frozenset[str]


@dataclass
class _TypeDeclaration:
    mentions: set[str]
    fields: set[str] = field(default_factory=set)


class Outline:
    def __init__(self, tokens: list[Token]) -> None:
        self.syntax = Syntax(tokens)
        self.kernels: list[KernelDeclaration] = []
        self.variables: dict[str, DeclaredVariable] = {}
        self.declared_names: set[str] = set()  # of types, variables and enumerators outside functions
        self._constant_names: set[str] = set()
        self._changeable_names: set[str] = set()
        self.struct_fields: dict[str, list[frozenset[str]]] = {}
        self._types: dict[str, list[_TypeDeclaration]] = {}
        self._definitions: dict[str, list[range]] = {}
        self._read_scope(range(len(tokens)), ())

    @property
    def constants(self) -> set[str]:
        """Type aliases and constants outside functions; none shares its name with a variable that can change."""
        return self._constant_names - self._changeable_names

    def types_behind(self, names: Iterable[str]) -> tuple[set[str], set[str]]:
        """All names that these lead to through typedefs and structs, and the fields of those structs."""
        seen = set(names)
        fields: set[str] = set()
        pending = list(seen)
        while pending:
            for declaration in self._types.get(pending.pop(), ()):
                fields |= declaration.fields
                pending += declaration.mentions - seen
                seen |= declaration.mentions
        return seen, fields

    def variables_for(self, kernel: str) -> set[str]:
        """Those that a kernel could use: all but the ones that only other kernels name."""
        others = [each.span for each in self.kernels if each.name != kernel]
        places = {name: self._places[name.rpartition("::")[2]] for name in self.variables}
        # One of the places is the declaration.
        return {name for name in places if sum(not any(i in span for span in others) for i in places[name]) > 1}

    def defines(self, name: str) -> bool:
        return name in self._definitions

    def takes_only_values(self, function: str) -> bool:
        """True of a function of the source's that has no reference parameter, and of the built-in ones."""
        syntax = self.syntax
        if function not in self._definitions:
            # It may also be an object or a pointer, which the source then declares.
            return all(
                syntax.texts[i + 1] in ("(", "<") and not is_name(syntax.texts[i - 1]) for i in self._places[function]
            )
        heads = [syntax.before(statement, "{") for statement in self._definitions[function]]
        is_function = all(function in syntax.words(syntax.before(head, "("))[-1:] for head in heads)
        words = {
            word for head in heads for name in syntax.names(head) - {function} for word in self._words_of_alias(name)
        }
        return is_function and words.union(*map(syntax.words, heads)).isdisjoint(("&", "&&", "..."))

    def _words_of_alias(self, name: str) -> list[str]:
        statements = (self.syntax.words(statement) for statement in self._definitions.get(name, ()))
        return [word for words in statements if "typedef" in words[:1] or "using" in words for word in words]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, text in enumerate(self.syntax.texts):
            places.setdefault(text, []).append(index)
        return places

    def words_behind(self, span: range) -> set[str]:
        """The tokens of `span`, and of every function or struct that they name, directly or not."""
        seen = set(self.syntax.words(span))
        pending = list(seen)
        while pending:
            for statement in self._definitions.get(pending.pop(), ()):
                pending += set(self.syntax.words(statement)) - seen
                seen.update(self.syntax.words(statement))
        return seen

    def spans_behind(self, span: range) -> list[range]:
        """Of those functions and structs."""
        return [statement for word in self.words_behind(span) for statement in self._definitions.get(word, ())]

    def _read_scope(self, span: range, scope: tuple[str, ...]) -> None:
        syntax, texts = self.syntax, self.syntax.texts
        for statement in declarations_in(syntax, span):
            top = list(syntax.walk_declaration(statement))
            words = [texts[index] for index in top]
            if words[-1:] == ["{"] and ("namespace" in words[:2] or texts[top[-1] - 1][-1:] == '"'):
                self._read_scope(syntax.inside(top[-1]), (*scope, *filter(is_name, words)))
            elif "__global__" in words:
                self._read_kernel(statement, top, scope)
            elif "(" in words and words[-1] == "{":
                self._definitions.setdefault(words[words.index("(") - 1], []).append(statement)
            elif "typedef" in words or not self._is_prototype(top):
                self._read_data(statement, top, scope)

    def _is_prototype(self, top: list[int]) -> bool:
        texts = self.syntax.texts
        first = next((index for index in top if texts[index] in ("(", "=")), None)
        # `int (*pointer)()` and `int number(1)` are variables.
        return (
            first is not None
            and texts[first] == "("
            and not (texts[first + 1] in ("*", "-") or texts[first + 1][:1].isdigit())
        )

    def _read_kernel(self, statement: range, top: list[int], scope: tuple[str, ...]) -> None:
        syntax, texts = self.syntax, self.syntax.texts
        position = next((n for n, index in enumerate(top) if texts[index] == "("), 0)
        opening = top[position]
        instance = None
        if position >= 2 and texts[top[position - 1]] == "<":
            position -= 1
            instance = syntax.spell(range(top[position], opening))
        if position < 1 or not is_name(texts[top[position - 1]]):
            return
        first = top[position - 1]
        while texts[first - 1] == "::" and is_name(texts[first - 2]):
            first -= 2
        head = None
        template: tuple[TemplateParameter, ...] = ()
        keyword = next((index for index in top if texts[index] == "template"), None)
        if keyword is not None and texts[keyword + 1] == "<" and texts[keyword + 2] != ">":
            head = range(keyword, syntax.closing(keyword + 1) + 1)
            template = tuple(map(self._template_parameter, syntax.split(syntax.inside(keyword + 1))))
        elif keyword is not None:
            instance = instance or ""
        spans = [] if syntax.words(syntax.inside(opening)) == ["void"] else syntax.split(syntax.inside(opening))
        self.kernels.append(
            KernelDeclaration(
                name="::".join([*scope, *filter(is_name, texts[first : top[position - 1] + 1])]),
                scope=scope,
                span=statement,
                template_head=head,
                template=template,
                instance=instance,
                parameter_list=opening,
                parameters=tuple(map(self._parameter, spans)),
                launch_bounds=next((i for i in syntax.walk(statement) if texts[i] == "__launch_bounds__"), None),
                body=top[-1] if texts[top[-1]] == "{" else None,
            )
        )

    def _template_parameter(self, span: range) -> TemplateParameter:
        declarator = self.syntax.before(span, "=")
        words = [text for text in self.syntax.words(declarator) if text != ">>"]
        is_type = words[:1] == ["template"] or (words[:1] in (["typename"], ["class"]) and "::" not in words)
        named = len(words) > 1 and is_name(words[-1]) and words[-2] != "::"
        inner = None if is_type else self.syntax.declared_name(declarator)
        name = words[-1] if named else "" if inner is None else self.syntax.texts[inner]
        default = range(declarator.stop + 1, span.stop) if declarator != span else None
        return TemplateParameter(name, is_type, "..." in words, span, default)

    def _parameter(self, span: range) -> DeclaredParameter:
        syntax = self.syntax
        declarator = syntax.before(span, "=")
        name = syntax.declared_name(declarator)
        words = [syntax.texts[index] for index in declarator if index != name]
        bare = [text for text in words if text not in _QUALIFIERS]
        pointer = next((n for n in reversed(range(len(words))) if words[n] in ("*", "[")), None)
        return DeclaredParameter(
            name="" if name is None else syntax.texts[name],
            type=syntax.spell(range(span.start, declarator.stop if name is None else name)) + "[]" * ("[" in words),
            is_pack="..." in words,
            is_pointer=pointer is not None,
            writable=pointer is not None and "const" not in words[:pointer],
            pointee=bare[0] if bare[1:] in (["*"], ["[", "]"]) else None,
        )

    def _declarator_names(self, statement: range) -> list[str]:
        names = (self.syntax.declared_name(s, typed=n > 0) for n, s in enumerate(self.syntax.split(statement)))
        return [self.syntax.texts[index] for index in names if index is not None]

    def _read_data(self, statement: range, top: list[int], scope: tuple[str, ...]) -> None:
        """Anything but a function: a type, an alias or a variable."""
        syntax, texts = self.syntax, self.syntax.texts
        words = [texts[index] for index in top]
        declaration = _TypeDeclaration(syntax.names(statement))
        declarators = self._declarator_names(statement)
        own_names = set(declarators) | {text for text in words if is_name(text)}
        is_fixed = not {"constexpr", "typedef", "using"}.isdisjoint(words) or ("const" in words and "*" not in words)
        names = [*declarators, *(words[1:2] if words[:1] == ["using"] else ())]
        (self._constant_names if is_fixed else self._changeable_names).update(names)
        self.declared_names.update(names)
        self._read_struct(top, declarators, declaration)
        for name in own_names:
            self._types.setdefault(name, []).append(declaration)
            self._definitions.setdefault(name, []).append(statement)
        spaces = {"__device__", "__constant__", "__managed__"}.intersection(words)
        defined = "extern" not in words or "=" in words or '"C"' in words
        if spaces and defined and not {"template", "constexpr", "__shared__", "typedef"}.intersection(words):
            for name in declarators:
                qualified = "::".join([*scope, name])
                constant = "__constant__" in spaces
                self.variables[qualified] = DeclaredVariable(qualified, constant, frozenset(declaration.mentions))

    def _read_struct(self, top: list[int], aliases: list[str], declaration: _TypeDeclaration) -> set[str]:
        """Notes the fields of the struct that a statement defines, if it does, and returns them."""
        syntax, texts = self.syntax, self.syntax.texts
        words = [texts[index] for index in top]
        key = next((n for n, text in enumerate(words) if text in _CLASS_KEYS), None)
        if key is None or "{" not in words[key:] or "enum" in words or "=" in words[: words.index("{")]:
            return set()
        fields: set[str] = set()
        for member in declarations_in(syntax, syntax.inside(top[words.index("{", key)])):
            while texts[member.start] in ("public", "private", "protected"):
                member = range(member.start + 2, member.stop)
            inner = list(syntax.walk_declaration(member))
            head = [texts[index] for index in syntax.walk_declaration(syntax.before(member, "="))]
            if "__global__" in head:
                self._read_kernel(member, inner, ())  # a friend
            if "(" in head and texts[inner[head.index("(")] + 1] != "*":
                continue  # a method
            names = self._declarator_names(member)
            nested = self._read_struct(inner, names, declaration)
            if _NO_DATA.isdisjoint(head):
                anonymous = head[-2:] in (["struct", "{"], ["union", "{"])
                fields |= nested if anonymous else set(names)
        declaration.fields |= fields
        tag = words[key + 1]
        for name in [tag] if is_name(tag) else aliases:
            self.struct_fields.setdefault(name, []).append(frozenset(fields))
            self.declared_names.add(name)
        return fields
