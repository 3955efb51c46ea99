"""Expressions that clang takes and CUDA C++ does not: swizzles, `?:` between half and float, ranges of elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kernelkit._lang.metal.declarations import Declaration, declared_name
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.preprocessing import PACK
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.stream import Stream
from kernelkit._lang.tokens import is_name
from kernelkit._lang.uses import ASSIGNMENTS, STEPS

_COMPONENTS = ("xyzw", "rgba")
_BEFORE_CONDITION = {*ASSIGNMENTS, "return", "?", ":", ",", ";", "case"}
# An arm's text is repeated in the other's, which doubles at each link of a chain.
_LONGEST_REPEATED_ARM = 4000


def _components(name: str) -> list[int] | None:
    letters = next((each for each in _COMPONENTS if len(name) <= 4 and not name.strip(each)), None)
    return [letters.index(letter) for letter in name] if letters and name else None


def _postfix_start(stream: Stream, last: int) -> int:
    """The first token of the operand that ends at `last` and is followed by a `.`."""
    texts = stream.texts
    while True:
        first = stream.enclosing(last) if texts[last] in (")", "]", "}") else stream.list_opening(last) or last
        previous = texts[first - 1]
        if first != last:
            is_applied = previous in ("]", "float", "int") or previous.endswith("_cast") or is_name(previous)
            if not (is_applied or stream.list_opening(first - 1) or (previous == ")" and texts[first] == "[")):
                return first
            last = first - 1
        elif previous in (".", "->", "::"):
            last = first - 2
        else:
            return first


def _takes_arguments(word: str) -> bool:
    return is_name(word) or word in ("if", "while", "switch", ">")


def rewrite_swizzles(part: Part, edits: Edits) -> str:
    """Returns the helpers for those names that are fields of the source's own classes too."""
    stream, texts, helpers, done = part.stream, part.stream.texts, {}, 0
    for index in part.places(word for word in part.words if len(word) > 1 and _components(word)):
        is_member = texts[index - 1] in (".", "->") and texts[index - 2] not in ("{", ",", "this")
        if index < done or not is_member or texts[index + 1] == "(":
            continue
        name, chosen, done = texts[index], _components(texts[index]) or [], index + 1
        is_field = name in part.fields
        while not is_field and texts[done] == "." and (inner := _components(texts[done + 1])):
            if max(inner) >= len(chosen):
                raise stream.error(done, f"{texts[done + 1]} is past the end of a vector of {len(chosen)}")
            chosen, done = [chosen[each] for each in inner], done + 2
        end = done
        while texts[end] in ("[", "."):
            end = stream.closing(end) + 1 + (texts[end] == ".")
        start = _postfix_start(stream, index - 2)
        before = start - 1
        while texts[before] == "(" and stream.closing(before) == end and not _takes_arguments(texts[before - 1]):
            before, end = before - 1, end + 1
        is_written = texts[end] in ASSIGNMENTS or texts[end] in STEPS or texts[before] in STEPS
        if not is_written and max(first := _components(name) or []) > max(chosen):
            # Left apart, so that the compiler sees whether the vector has them all.
            chosen, done = first, index + 1
        call = f"template _swizzle{'d' * is_written}<{', '.join(map(str, chosen))}>()"
        if not is_field:
            edits.replace_all(range(index, done), call if chosen[1:] else "xyzw"[chosen[0]])
            continue
        helper = f"__kk_{'write' if is_written else 'read'}_{name}"
        helpers[helper] = (
            f"template <class _Tp> constexpr auto {helper}(_Tp&& __it, int) -> decltype((__it.{name})) "
            f"{{ return __it.{name}; }}\n"
            f"template <class _Tp> constexpr auto {helper}(_Tp&& __it, long) -> decltype(__it.{call}) "
            f"{{ return __it.{call}; }}\n"
        )
        edits.wrap(range(start, index + 1), f"{helper}({'*' * (texts[index - 1] == '->')}", ", 0)")
        edits.erase((index - 1, index))
    return "".join(helpers.values())


class Conditional(NamedTuple):
    condition: range
    yes: range
    no: range


def conditionals_in(stream: Stream, span: range) -> Iterator[Conditional]:
    """Those at the level of `span` itself that are in no other's arm."""
    top, texts = list(stream.walk(span)), stream.texts
    start, place = span.start, 0
    while place < len(top):
        index = top[place]
        place += 1
        if texts[index] != "?":
            start = index + 1 if texts[index] in _BEFORE_CONDITION else start
            continue
        depth, colon = 1, None
        while place < len(top) and texts[top[place]] != ";" and (depth or texts[top[place]] not in (",", ":")):
            depth += (texts[top[place]] == "?") - (texts[top[place]] == ":")
            colon = top[place] if colon is None and not depth else colon
            place += 1
        stop = top[place] if place < len(top) else span.stop
        if colon is not None and colon + 1 < stop:
            yield Conditional(range(start, index), range(index + 1, colon), range(colon + 1, stop))


def _mix_arms(edits: Edits, span: range, unbound: set[str]) -> None:
    stream, texts = edits.stream, edits.stream.texts
    if "?" not in stream.words(span):
        return
    done = span.start
    for found in [*conditionals_in(stream, span), None]:
        for index in stream.walk(range(done, found.condition.stop if found else span.stop)):
            if texts[index] in ("(", "[", "{"):
                _mix_arms(edits, stream.inside(index), unbound)
        if found is None:
            return
        done, arms = found.no.stop, (found.yes, found.no)
        for arm in arms:
            _mix_arms(edits, arm, unbound)
        words = {*stream.words(found.yes), *stream.words(found.no)}
        is_statement = texts[found.condition.start - 1] not in (*ASSIGNMENTS, "return", "(", "[", ",", "?", ":")
        # An arm of a statement may be void, and a lambda cannot stand in decltype.
        if (is_statement and texts[done] == ";") or not found.yes or not words.isdisjoint((";", *unbound)):
            continue
        rendered = [edits.render(arm) for arm in arms]
        if any(map(is_name, words)) or any("metal" in text for text in rendered):
            for arm, other in zip(arms, reversed(rendered), strict=True):
                if len(other) <= _LONGEST_REPEATED_ARM:
                    edits.wrap(arm, f"_arm<decltype(({other}))>((", "))")


def rewrite_conditionals(part: Part, edits: Edits, gone: list[Declaration]) -> None:
    """half is a class here, which converts to float and back, and so `?:` alone could not choose between them."""
    stream = part.stream
    fields = (each for each in part.everything if each.is_member and each.kind == "variable")
    # No reference binds to these, nor is there a value of a void function to convert.
    is_packed = not part.words.isdisjoint(("packed", PACK))
    unbound = {
        name for each in fields if is_packed or stream.before(each.span, ":") != each.span for name in each.names
    }
    returning = [each for each in part.functions if stream.texts[(each.name or 0) - 1] != "void"]
    unbound |= {name for each in part.functions for name in each.names[:1]}.difference(
        *(each.names for each in returning)
    )
    for inner in (inner for outer in part.declarations for inner in outer.with_members() if inner not in gone):
        if inner.body is not None and inner.parameters is not None:
            _mix_arms(edits, range(stream.closing(inner.parameters) + 1, inner.span.stop), unbound)
        elif inner.kind == "variable" and edits.current(inner.span.stop - 2):
            _mix_arms(edits, range(inner.start, inner.span.stop), unbound)


def rewrite_ranges(part: Part, edits: Edits) -> None:
    """`T a[n] = {[first ... last] = value};`"""
    stream, texts = part.stream, part.stream.texts
    for dots in part.places(["..."]):
        opening = stream.enclosing(dots)
        if texts[opening] != "[" or texts[stream.closing(opening) + 1] != "=":
            continue
        braces = stream.enclosing(opening)
        start = stream.start_after(braces, ";", "{", "}")
        name, end = declared_name(stream, range(start, braces)), stream.closing(braces)
        if name is None or len(stream.split(stream.inside(braces))) > 1 or texts[end + 1] != ";":
            raise stream.refusal(dots, "a range of elements among other initialisers")
        edits.replace(opening, f"}}; _fill({edits.current(name)},")
        edits.replace(dots, ",")
        edits.replace_all(range(stream.closing(opening), stream.closing(opening) + 2), ",")
        edits.erase([end - 1] * (texts[end - 1] == ","))
        edits.replace(end, ")")


def has_designators(part: Part) -> bool:
    return any(part.stream.texts[index - 1] in ("{", ",") for index in part.places(["."]))
