"""The types of a kernel's buffers, worked out from the source, since Apple's compiler cannot be asked for them.

Whatever is not certain raises `Uncertain`: base classes, bit-fields, specialisations, `decltype` and the like.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kernelkit._lang.conditions import evaluate
from kernelkit._lang.metal import descriptions
from kernelkit._lang.metal.declarations import CLASS_KEYS, Declaration, declarators
from kernelkit._lang.metal.descriptions import INTEGER_WORDS, Member, Uncertain, name_of, require
from kernelkit._lang.metal.kernels import Kernel, Parameter, template_parameters
from kernelkit._lang.metal.library import Library
from kernelkit._lang.metal.scopes import Argument, Found, Names, Scope
from kernelkit._lang.metal.vocabulary import SPACES
from kernelkit._lang.metal.words import split_list, take_group
from kernelkit._lang.tokens import is_name
from kernelkit._lang.types import Description

_WITHOUT_EFFECT = {*SPACES, *CLASS_KEYS, "volatile", "typename", "typedef", "mutable", "__restrict", "__restrict__"}
_WITHOUT_EFFECT |= {"static", "constexpr", "inline"}
_ALIGNMENTS = ("alignas", "__attribute__")
_HARMLESS_ATTRIBUTES = ("aligned", "maybe_unused", "unused", "deprecated", "nodiscard", "id")
# Within these, the preprocessor's 64-bit arithmetic gives what C++ does in 32 bits.
_PLAIN_INTEGERS = range(-(1 << 31), 1 << 31)
_MOST_LOOK_UPS = 100_000  # constants that are defined by each other can take exponentially many
Words = Sequence[str]


class _Type(NamedTuple):
    description: Description
    scope: Scope | None = None  # of a class's members
    enumerators: dict[str, int] | None = None

    def as_const(self, is_const: bool) -> _Type:
        return self._replace(description=self.description | {"const": True}) if is_const else self


class _Value(NamedTuple):
    number: int
    is_unsigned: bool = False


class _Declared(NamedTuple):
    name: str | None
    type: _Type
    align: int
    rest: list[str]  # its initialiser, or the width of a bit-field


class Layouts:
    def __init__(self, library: Library) -> None:
        self._library, self._stream, self._names = library, library.stream, Names(library)
        self._classes: dict[tuple[Declaration, str], _Type] = {}
        self._look_ups = 0
        self.plain_structs: dict[str, Description] = {}  # those met that their names alone refer to, from anywhere

    def scope_of(self, kernel: Kernel, arguments: Sequence[Words]) -> Scope:
        """Inside an instance. Its arguments are spelled as at the end of the kernel's namespace."""
        declaration = kernel.declaration
        outside, at_end = (Scope(declaration.scope, place) for place in (declaration.start, len(self._stream.tokens)))
        return self._bind(declaration, arguments, at_end, outside)

    def describe(self, parameter: Parameter, scope: Scope) -> Description:
        """A pointer, unless the parameter takes a value."""
        words = self._stream.words(parameter.span)
        if parameter.name is not None and self._stream.texts[parameter.name + 1 : parameter.name + 3] == ["[", "]"]:
            words.insert(parameter.name + 2 - parameter.span.start, "1")  # it decays, whatever its length
        declared = self._declarator(*self._specifiers(words, scope), scope).type.description
        pointee: Description = declared.get("pointee") or declared.get("element") or {}
        require(pointee)
        if parameter.role == "value":
            require(pointee.get("size"))
            return descriptions.without_const(pointee)
        return descriptions.pointer_to(pointee | ({"const": True} if parameter.is_const else {}))

    def meaning(self, argument: Argument) -> str:
        """Equal for template arguments that are the same, however they are spelled."""
        if argument.is_type:
            return name_of(self._type(argument.words, argument.scope).description)
        return str(self.integer(argument.words, argument.scope))

    def _bind(self, template: Declaration, given: Sequence[Words], user: Scope, home: Scope) -> Scope:
        parameters = template_parameters(self._stream, template)
        require(len(given) <= len(parameters) and not any(each.is_pack for each in parameters))
        bound: dict[str, Argument] = {}
        for number, parameter in enumerate(parameters):
            if number < len(given):
                argument = Argument(parameter.is_type, given[number], user)
            else:
                default = self._stream.words(parameter.default or range(0))
                require(default)
                # A `>>` may have closed the template's head as well.
                argument = Argument(parameter.is_type, take_group(["<", *default, ">"])[0], home.inner(dict(bound)))
            bound[parameter.name or str(number)] = argument
        return home.inner(bound)

    # Names

    def _named(self, words: Words, scope: Scope) -> tuple[_Type | _Value, list[str]]:
        """What the name at the start of `words` stands for, and the words after it."""
        self._look_ups += 1
        require(self._look_ups < _MOST_LOOK_UPS)
        rest = list(words)
        context: tuple[str, ...] | _Type | None = None
        if rest[:1] == ["::"]:
            context, rest = (), rest[1:]
        while True:
            rest = rest[1:] if rest[:1] == ["template"] else rest
            require(rest and rest[0].isidentifier())
            name, rest = rest[0], rest[1:]
            found = self._find(name, context, scope)
            if found is None and rest[:1] == ["::"] and not isinstance(context, _Type):
                within = scope.namespace if context is None else context
                if (namespace := self._names.namespace(name, within, context is not None)) is not None:
                    context, rest = namespace, rest[1:]
                    continue
            arguments = None
            if rest[:1] == ["<"] and (found is None or (isinstance(found, Found) and found.declaration.template)):
                inside, rest = take_group(rest)
                arguments = split_list(inside)
            if found is None:
                require(context in (None, (), ("metal",)))
                meaning: _Type | _Value = self._standard(name, arguments, scope)
            else:
                meaning = self._meaning_of(found, name, arguments, scope)
            if rest[:1] != ["::"]:
                return meaning, rest
            if not isinstance(meaning, _Type):
                raise Uncertain
            context, rest = meaning, rest[1:]

    def _find(
        self, name: str, context: tuple[str, ...] | _Type | None, scope: Scope
    ) -> Argument | Found | _Value | None:
        if context is None:
            return self._names.look_up(name, scope)
        if not isinstance(context, _Type):
            return self._names.in_namespace(name, context, scope.place)
        if context.enumerators and name in context.enumerators:
            return _Value(context.enumerators[name])
        return self._names.member(name, context.scope) if context.scope else None

    def _standard(self, name: str, arguments: list[list[str]] | None, scope: Scope) -> _Type:
        if not arguments:
            return _Type(descriptions.standard_type(name))
        if name == "conditional_t" and len(arguments) == 3:
            return self._type(arguments[1 if self.integer(arguments[0], scope) else 2], scope)
        counts = [self.integer(each, scope) for each in arguments[1:]]
        return _Type(descriptions.standard_template(name, self._type(arguments[0], scope).description, counts))

    def _meaning_of(
        self, found: Argument | Found | _Value, name: str, arguments: list[list[str]] | None, user: Scope
    ) -> _Type | _Value:
        if isinstance(found, _Value):
            return found
        if isinstance(found, Argument):
            words, scope = found.words, found.scope
            return self._type(words, scope) if found.is_type else _Value(self.integer(words, scope))
        declaration, scope = found
        require((declaration.template is None) == (arguments is None))
        if arguments is not None:
            scope = self._bind(declaration, arguments, user, scope)
        words = self._stream.words(range(declaration.start, declaration.span.stop - 1))
        if words[0] == "using":
            require(words[2] == "=" or "::" in words)
            return self._type(words[3:] if words[2] == "=" else words[1:], scope)
        if declaration.kind == "type":
            defined = self._class(declaration, scope)
            if declaration.name is not None and self._stream.texts[declaration.name] == name:
                return defined
            if defined.enumerators and name in defined.enumerators:
                return _Value(defined.enumerators[name])
        declared = next((each for each in self._declared_by(declaration, scope) if each.name == name), None)
        if declared is None or declared.align > 1:
            raise Uncertain
        return declared.type if "typedef" in words else self._constant(declared, scope)

    # Integers

    def _constant(self, declared: _Declared, scope: Scope) -> _Value:
        require(declared.rest[:1] in (["="], ["{"]))
        words = declared.rest[1:] if declared.rest[0] == "=" else declared.rest[1:-1]
        return self._converted(self.integer(words, scope), declared.type)

    def _converted(self, number: int, type_: _Type) -> _Value:
        values = descriptions.integer_range(type_.description) or range(0)
        require(number in values)
        return _Value(number, values.start == 0 and values.stop > 1 << 16)

    def integer(self, words: Words, scope: Scope) -> int:
        texts, rest = [], list(words)
        while rest:
            if rest[0] in ("sizeof", "alignof") and rest[1:2] == ["("]:
                key = "size" if rest[0] == "sizeof" else "align"
                inside, rest = take_group(rest[1:])
                value = _Value(self._type(inside, scope).description.get(key, 0), is_unsigned=True)
                require(value.number)
            elif rest[0] == "::" or (rest[0].isidentifier() and rest[0] not in ("true", "false")):
                meaning, rest = self._named(rest, scope)
                if isinstance(meaning, _Type):
                    require(rest[:1] == ["("])
                    inside, rest = take_group(rest)
                    meaning = self._converted(self.integer(inside, scope), meaning)
                value = meaning
            else:
                require(rest[0] != "~")
                texts.append(rest.pop(0))
                continue
            texts += ["(", *["-"] * (value.number < 0), f"{abs(value.number)}{'u' * value.is_unsigned}", ")"]
        try:
            number = evaluate(texts)
        except (ValueError, IndexError):
            raise Uncertain from None
        require(number in _PLAIN_INTEGERS)
        return number

    # Declarations

    def _alignment(self, words: Words, scope: Scope) -> tuple[int, list[str]]:
        """Of the `alignas` and `aligned` at the start of `words`, and the words after them."""
        align, rest = 1, list(words)
        while rest and rest[0] in _ALIGNMENTS:
            is_attribute = rest[0] == "__attribute__"
            inside, rest = take_group(rest[1:])
            if is_attribute:
                require(inside[1:3] == ["aligned", "("])
                inside = inside[3:-2]
            try:
                align = max(align, self.integer(inside, scope))
            except Uncertain:
                align = max(align, self.integer(["alignof", "(", *inside, ")"], scope))
        require(not align & align - 1)
        return align, rest

    def _specifiers(self, words: Words, scope: Scope, named: _Type | None = None) -> tuple[_Type, int, list[str]]:
        """The type and the alignment that a declaration starts with, and the words of its declarators."""
        rest, keywords, align, is_const = list(words), [], 1, False
        while rest:
            word = rest[0]
            if word in _ALIGNMENTS:
                own, rest = self._alignment(rest, scope)
                align = max(align, own)
            elif word == "coherent":
                rest = take_group(rest[1:])[1] if rest[1:2] == ["("] else rest[1:]
            elif word in _WITHOUT_EFFECT or word in INTEGER_WORDS or word == "const":
                keywords += [word] * (rest.pop(0) in INTEGER_WORDS)
                is_const |= word in ("const", "constant")
            elif named is None and not keywords:
                meaning, rest = self._named(rest, scope)
                if not isinstance(meaning, _Type):
                    raise Uncertain
                named = meaning
            else:
                break
        require(bool(keywords) != (named is not None))
        return (named or _Type(descriptions.spelled_integer(keywords))).as_const(is_const), align, rest

    def _declarator(self, type_: _Type, align: int, words: Words, scope: Scope) -> _Declared:
        """A reference counts as a pointer."""
        rest, name, inner = list(words), None, None
        while rest and (rest[0] in ("*", "&", "const") or rest[0] in _WITHOUT_EFFECT):
            if rest.pop(0) in ("*", "&"):
                type_ = _Type(descriptions.pointer_to(type_.description))
        if rest[:1] == ["("]:
            inner, rest = take_group(rest)
        elif rest and is_name(rest[0]):
            name = rest.pop(0)
        extents = []
        while rest and rest[0] in ("[", *_ALIGNMENTS):
            if rest[0] == "[":
                inside, rest = take_group(rest)
                extents.append(self.integer(inside, scope))
            else:
                own, rest = self._alignment(rest, scope)
                align = max(align, own)
        for extent in reversed(extents):
            type_ = _Type(descriptions.array_of(type_.description, extent))
        require(rest[:1] in ([], ["="], ["{"]))
        if inner is not None:
            return self._declarator(type_, align, inner, scope)._replace(rest=rest)
        return _Declared(name, type_, align, rest)

    def _type(self, words: Words, scope: Scope) -> _Type:
        declared = self._declarator(*self._specifiers(words, scope), scope)
        require(declared.name is None and declared.align == 1 and not declared.rest)
        return declared.type

    def _declared_by(self, declaration: Declaration, scope: Scope) -> list[_Declared]:
        """Its variables, fields or aliases."""
        stream, span, defined = self._stream, range(declaration.start, declaration.span.stop - 1), None
        head: list[str] = []
        if declaration.kind == "type" and declaration.body is not None:
            defined = self._class(declaration, scope)
            head = stream.words(stream.before(span, *CLASS_KEYS))
            span = range(self._end_of_class(declaration), span.stop)
        pieces = [stream.words(piece) for piece in stream.split(span)]
        if not pieces:
            return []
        type_, align, pieces[0] = self._specifiers([*head, *pieces[0]], scope, defined)
        return [self._declarator(type_, align, piece, scope) for piece in pieces]

    # Classes

    def _end_of_class(self, declaration: Declaration) -> int:
        """The token after its body and the attributes that belong to it."""
        assert declaration.body is not None
        end = self._stream.closing(declaration.body) + 1
        while self._stream.texts[end] == "__attribute__":
            end = self._stream.closing(end + 1) + 1
        return end

    def _class_name(self, declaration: Declaration, scope: Scope) -> str:
        stream, place = self._stream, declaration.name
        if place is None and stream.texts[declaration.start] == "typedef":
            names = declarators(stream, range(self._end_of_class(declaration), declaration.span.stop - 1), typed=True)
            place = next((name for name, piece in names if len(piece) == 1), None)
        name = scope.qualified("<unnamed>" if place is None else stream.texts[place])
        if declaration.template is None:
            return name
        return f"{name}<{', '.join(map(self.meaning, scope.arguments.values()))}>"

    def _class(self, declaration: Declaration, scope: Scope) -> _Type:
        stream, body = self._stream, declaration.body
        if body is None:
            raise Uncertain
        name = self._class_name(declaration, scope)
        if (declaration, name) not in self._classes:
            inside = scope.inner(members=declaration.members, owner=name)
            # It is incomplete until its end, which is all that a pointer to it needs.
            self._classes[declaration, name] = _Type({"name": name}, inside)
            try:
                head = stream.words(range(declaration.start, body))
                head = head[next(place for place, word in enumerate(head) if word in CLASS_KEYS) :]
                complete = self._enum if head[0] == "enum" else self._record
                self._classes[declaration, name] = complete(declaration, head, inside)
            except Uncertain:
                del self._classes[declaration, name]
                raise
        return self._classes[declaration, name]

    def _enum(self, declaration: Declaration, head: list[str], inside: Scope) -> _Type:
        assert declaration.body is not None
        stream, values, following = self._stream, dict[str, int](), 0
        require(stream.texts[stream.closing(declaration.body) + 1] != "__attribute__")
        require(set(head).isdisjoint(_ALIGNMENTS))
        earlier: dict[str, Argument] = {}
        scope = inside.inner(earlier)
        for name, *rest in map(stream.words, stream.split(stream.inside(declaration.body))):
            values[name] = self.integer(rest[1:], scope.inner(earlier)) if rest else following
            following = values[name] + 1
            earlier[name] = Argument(False, ["0", "-" if values[name] < 0 else "+", str(abs(values[name]))], scope)
        if ":" in head:
            underlying = self._type(head[head.index(":") + 1 :], inside).description
        else:
            is_signed = head[1:2] in (["class"], ["struct"]) or min(values.values(), default=0) < 0
            underlying = descriptions.scalar("int" if is_signed else "uint")
        require("scalar" in underlying)
        sizes = {"size": underlying["size"], "align": underlying["align"]}
        return _Type({"name": inside.owner, **sizes, "underlying": underlying}, None, values)

    def _record(self, declaration: Declaration, head: list[str], inside: Scope) -> _Type:
        assert declaration.body is not None
        stream = self._stream
        align, rest = self._alignment(head[1:], inside)
        require(rest[1:] in ([], ["final"]))
        tail = range(stream.closing(declaration.body) + 1, self._end_of_class(declaration))
        align = max(align, self._alignment(stream.words(tail), inside)[0])
        members, is_public, is_partial = list[Member](), head[0] != "class", False
        for member in declaration.members:
            if stream.texts[member.span.start - 1] == ":":
                is_public = stream.texts[member.span.start - 2] == "public"
            fields = self._fields(member, inside)
            members += fields
            is_partial |= any(not is_public or (each.name is None and each.type["partial"]) for each in fields)
        description = descriptions.record(inside.owner, members, align, head[0] == "union", is_partial)
        namesakes = self._library.by_name.get(inside.owner.rpartition("::")[2], ())
        if not declaration.is_member and namesakes and all(each.kind in ("type", "alias") for each in namesakes):
            self.plain_structs[inside.owner] = description
        return _Type(description, inside)

    def _fields(self, member: Declaration, scope: Scope) -> list[Member]:
        stream = self._stream
        words = {stream.texts[index] for index in stream.walk_declaration(member.span)}
        if member.kind not in ("variable", "type") or not words.isdisjoint(("static", "friend", "typedef", "template")):
            return []
        is_class = member.kind == "type"
        if is_class and (member.body is None or self._end_of_class(member) == member.span.stop - 1):
            is_anonymous = member.body is not None and member.name is None and "enum" not in words
            return [Member(None, self._class(member, scope).description, 1)] if is_anonymous else []
        attributes = [] if is_class else stream.attributes_in(member.span[:-1])
        require(all(each.name in _HARMLESS_ATTRIBUTES for each in attributes))
        declared = self._declared_by(member, scope)
        require(all(each.name for each in declared))
        return [Member(each.name, each.type.description, each.align) for each in declared]
