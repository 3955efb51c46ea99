"""Overloads and specialisations that only address spaces tell apart. CUDA has one kind of pointer for all spaces.

Copies that say the same for each space become one. Where they differ, no translation can choose among them.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations, starmap
from typing import NamedTuple

from kernelkit._lang.metal.declarations import Declaration, declared_name, parameters_of
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.kernels import template_parameters
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.stream import Stream
from kernelkit._lang.metal.vocabulary import SPACES, standard_names

_Words = tuple[str, ...]
_COMPARISONS = ("is_same", "is_same_v", "is_convertible", "is_convertible_v")
_INCIDENTAL = {*SPACES, "const", "volatile", "inline", "static", "constexpr"}


class _Copy(NamedTuple):
    declaration: Declaration
    spaces: _Words
    constness: tuple[bool, ...]  # what is left of the differences between signatures
    meaning: _Words


def _bare(words: list[str]) -> _Words:
    return tuple(word for word in words if word not in _INCIDENTAL)


def _constructs(stream: Stream, function: Declaration) -> bool:
    return function.name is not None and stream.texts[function.name] in (*function.scope[-1:], *function.names[1:])


def _copy(stream: Stream, declaration: Declaration) -> tuple[object, _Copy] | None:
    """With what it has in common with its rivals."""
    texts, name = stream.texts, declaration.name
    if name is None:
        return None
    renamed: dict[str, str] = {}
    if declaration.parameters is not None:
        spans = [stream.before(span, "=") for span in parameters_of(stream, declaration.parameters)]
        names = [declared_name(stream, span) for span in spans]
        renamed = {texts[place]: f"#{number}" for number, place in enumerate(names) if place is not None}
        types = [[texts[index] for index in span if index != own] for span, own in zip(spans, names, strict=True)]
        after = range(stream.closing(declaration.parameters) + 1, declaration.span.stop)
        qualifiers = stream.before(after, "{", ":", "=", ";", "->")
        # A constructor for constant memory is no const function.
        types.append(["" if _constructs(stream, declaration) else "*", *stream.words(qualifiers)])
        if declaration.is_member and SPACES.isdisjoint(types[-1]):
            types[-1].append("thread")
        label, rest = stream.words(range(name, declaration.parameters)), range(qualifiers.stop, after.stop)
    elif declaration.kind == "type" and texts[name + 1] == "<":
        types = list(map(stream.words, stream.split(stream.inside(name + 1))))
        label, rest = [texts[name]], range(stream.closing(name + 1) + 1, declaration.span.stop)
    else:
        return None
    is_indirect = [declaration.kind == "type" or not {"*", "&", "["}.isdisjoint(words) for words in types]
    constness = tuple(
        far and not {"const", "constant"}.isdisjoint(w) for far, w in zip(is_indirect, types, strict=True)
    )
    head = _bare(stream.words(declaration.template or range(0)))
    family = declaration.scope, tuple(declaration.names[1:]), *label, head, *map(_bare, types), declaration.body is None
    meaning = tuple(renamed.get(word, word) for word in _bare(stream.words(rest)))
    spaces = tuple(word for words in types for word in words if word in SPACES)
    return family, _Copy(declaration, spaces, constness, meaning)


def _only_forwards(stream: Stream, copy: _Copy) -> bool:
    """Whether it is like `T f(T x) device const { return Self(*this).f(x); }`, or the same with an operator."""
    function = copy.declaration
    if not function.is_member or function.parameters is None or function.name is None or "thread" in copy.spaces:
        return False
    name, inside = stream.words(range(function.name, function.parameters)), stream.inside(function.parameters)
    if not {"*", "&", "["}.isdisjoint([*stream.words(range(function.start, function.name)), *stream.words(inside)]):
        return False
    arguments = " , ".join(f"#{number}" for number in range(len(parameters_of(stream, function.parameters))))
    own = f"{function.scope[-1]} ( * this )"
    calls = [f"{own} . {' '.join(name)} ( {arguments} )"]
    if name[0] == "operator":
        calls.append(f"{own} {name[-1]} #0" if arguments else f"{name[-1]} {own}")
    return any(list(copy.meaning) == f"{{ return {call} ; }}".split() for call in calls)


def _with_forwarded_meanings(stream: Stream, copies: list[_Copy]) -> list[_Copy]:
    """Those that only forward to the const function for thread memory mean what it does, and come after it."""
    target = next((each for each in copies if each.spaces == ("thread",) and each.constness[-1]), None)
    forwarders = [each for each in copies if target and each.constness[-1] and _only_forwards(stream, each)]
    others = [each for each in copies if each not in forwarders]
    return others + [each._replace(meaning=target.meaning) for each in forwarders if target]


def _has_general_meaning(part: Part, specialisation: Declaration) -> bool:
    """Whether a pointer of another space would have got something else from the primary template."""
    rivals = (each for each in part.everything if each.kind == "type" and each.names[:1] == specialisation.names[:1])
    primaries = (each for each in rivals if each.name and part.stream.texts[each.name + 1] != "<" and each.body)
    return any(each.members or ":" in part.stream.words(range(each.start, each.body or 0)) for each in primaries)


class _Type(NamedTuple):
    """Of a parameter."""

    space: str | None  # of what it points or refers to
    bare: _Words
    is_open: bool  # it has a template parameter

    def may_take_the_same_as(self, other: _Type) -> bool:
        if self.space is None and other.space is None:
            return True  # by conversion
        if None in (self.space, other.space):
            value = self if self.space is None else other
            return value.is_open and len(value.bare) == 1
        return self.bare[-1:] == other.bare[-1:] and (self.is_open or other.is_open or self.bare == other.bare)

    def is_told_by_space_from(self, other: _Type) -> bool:
        is_generic = other.space is None and other.is_open and self.bare[-1:] == ("*",)
        return self.space is not None and (is_generic or other.space not in (None, self.space))


def _types(part: Part, function: Declaration) -> list[_Type]:
    stream, found = part.stream, []
    open_names = {each.name for each in template_parameters(stream, function)}
    for span in parameters_of(stream, function.parameters or 0):
        name = declared_name(stream, span)
        texts = [stream.texts[index] for index in stream.before(span, "=") if index != name]
        words = [word for text in texts for word in part.library.spelled_out(text)]
        space = next((word for word in words if word in SPACES), None)
        found.append(_Type(space, _bare(words), not open_names.isdisjoint(words)))
    return found


def _rivals_by_space(part: Part, families: dict[object, list[_Copy]], gone: list[Declaration]) -> Iterator[Declaration]:
    """The overloads that are spelled unlike another, yet without their spaces could take calls that were its own."""
    groups: dict[object, list[tuple[object, _Copy, list[_Type]]]] = {}
    survivors = ((key, copy) for key, family in families.items() for copy in family if copy.declaration not in gone)
    for family, copy in survivors:
        if (function := copy.declaration).body is not None and function.parameters is not None and function.names:
            types = _types(part, function)
            groups.setdefault((function.scope, function.names[0], len(types)), []).append((family, copy, types))
    # With a twin in the other's spaces, an overload competes for the same calls as it did in Metal.
    twins = {(key, copy.spaces) for key, family in families.items() for copy in family}
    for group in groups.values():
        for (family, copy, own), (other_family, other, theirs) in permutations(group, 2):
            pairs = list(zip(own, theirs, strict=True))
            is_rival = family != other_family and copy.meaning != other.meaning and (family, other.spaces) not in twins
            if (
                is_rival
                and all(starmap(_Type.may_take_the_same_as, pairs))
                and any(starmap(_Type.is_told_by_space_from, pairs))
            ):
                yield copy.declaration


def merge_overloads(part: Part, edits: Edits) -> tuple[list[Declaration], dict[str, str]]:
    """Returns the declarations that are gone, and why a call of each function that is now deleted is refused."""
    stream, families = part.stream, dict[object, list[_Copy]]()
    for index in part.places(_COMPARISONS):
        words = (word for text in stream.words(stream.inside(index + 1)) for word in part.library.spelled_out(text))
        if stream.texts[index + 1] == "<" and not SPACES.isdisjoint(words):
            raise stream.refusal(index, "comparing address spaces")
    for declaration in part.everything:
        if declaration.parameters is not None and _constructs(stream, declaration):
            after = range(stream.closing(declaration.parameters) + 1, declaration.span.stop)
            edits.erase(index for index in stream.before(after, "{", ":", ";") if stream.texts[index] == "constant")
        if not declaration.stage and (found := _copy(stream, declaration)):
            families.setdefault(found[0], []).append(found[1])
    gone, refused, ambiguous = list[Declaration](), {}, []
    for family in families.values():
        copies = _with_forwarded_meanings(stream, family)
        first, by_spaces = copies[0].declaration, dict[_Words, set[object]]()
        for copy in copies:
            by_spaces.setdefault(copy.spaces, set()).add((copy.constness, copy.meaning))
        agree = len({copy.meaning for copy in copies}) == 1 or len({*map(frozenset, by_spaces.values())}) == 1
        is_specialisation = first.kind == "type" and copies[0].spaces
        if is_specialisation and (not agree or (len(by_spaces) < 3 and _has_general_meaning(part, first))):
            raise stream.refusal(first.span.start, f"specialising {first.names[0]} by address space")
        if len(by_spaces) == 1:
            continue
        kept = {copy.constness: copy.declaration for copy in reversed(copies)}
        for declaration in (copy.declaration for copy in copies):
            if declaration not in kept.values():
                edits.erase(declaration.span)
                gone.append(declaration)
            elif not agree:
                ambiguous.append(declaration)
    ambiguous += _rivals_by_space(part, families, gone)
    for declaration in dict.fromkeys(ambiguous):
        if declaration.parameters is not None and declaration.name is not None:
            after = range(stream.closing(declaration.parameters) + 1, declaration.span.stop)
            edits.replace_all(range(stream.before(after, "{", ":", ";").stop, after.stop), "= delete;")
            name = stream.texts[declaration.name]
            feature = f"overloads of {name} that do different things in different address spaces"
            refused[name] = str(stream.refusal(declaration.name, feature))
            gone.append(declaration)
    return gone, refused


def prefer_float_for_half(part: Part, edits: Edits, gone: list[Declaration]) -> None:
    """In Metal, half to float is a promotion, which wins over other conversions. Here it is one among them, so an
    overloaded function that takes a float and no half gets one more overload, which promotes."""
    stream, families = part.stream, dict[tuple[object, ...], list[Declaration]]()
    for each in part.declarations:
        if (
            each.kind == "function"
            and not each.stage
            and each not in gone
            and len(each.names) == 1
            and each.names[0] not in standard_names()
        ):
            families.setdefault((each.scope, each.names[0]), []).append(each)
    for *others, last in families.values():
        if any(each.template is not None for each in (*others, last)):
            continue  # a template may take a half as it is
        lists = [stream.words(stream.inside(each.parameters or 0)) for each in (*others, last)]
        words = {word for texts in lists for text in texts for word in part.library.spelled_out(text)}
        if sum(each.body is not None for each in (*others, last)) > 1 and "float" in words and "half" not in words:
            edits.append(last.span.stop - 1, f" __KK_METAL_PROMOTE_HALF({edits.current(last.name or 0)})")
