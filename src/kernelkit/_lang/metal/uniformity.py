"""Which values, and so which branches, are the same for all active lanes of a SIMD group. In doubt, they differ.

A branch that is known to be uniform costs nothing to follow; any other costs a vote.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kernelkit._lang.metal.calls import Calls
from kernelkit._lang.metal.declarations import Declaration, declarators, parameters_of
from kernelkit._lang.metal.kernels import template_parameters
from kernelkit._lang.metal.positions import DIFFER_BY_LANE
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.vocabulary import OTHER_SPELLINGS, SCALARS, SPACES, standard_names
from kernelkit._lang.statements import Statement
from kernelkit._lang.tokens import is_name
from kernelkit._lang.uses import ASSIGNMENTS, STEPS, is_only_read

LOOPS = ("for", "while", "do")
_SAME_FOR_ALL = frozenset(
    f"simd_{name}"
    for name in ("sum", "product", "min", "max", "and", "or", "xor", "all", "any", "ballot", "broadcast_first")
)
_OWN_TO_A_LANE = ("simd", "quad_", "atomic_", "thread_elements", "volatile")
_WRITE_ARGUMENTS = ("sincos", "modf", "frexp")
_QUALIFIERS = {*SPACES, "const", "static", "unsigned", "signed", "metal", "::"}
_MOST_ROUNDS = 8


def _is_number(word: str) -> bool:
    """Or a vector of them."""
    return word.rstrip("234") in SCALARS or word in OTHER_SPELLINGS


class Facts:
    """What holds in every function of a part."""

    def __init__(self, part: Part, calls: Calls) -> None:
        self.syntax, self.calls, stream = part.stream, calls, part.stream
        impure = {
            word
            for word in part.words
            if word.startswith(_OWN_TO_A_LANE) and word in (*standard_names(), *_OWN_TO_A_LANE)
        }
        own = {each.names[0] for each, position in part.library.positions.items() if position in DIFFER_BY_LANE}
        readers = (each for each in part.functions if own and not own.isdisjoint(stream.words(each.span)))
        impure |= own | {stream.texts[each.name or 0] for each in readers}
        self.impure = impure | {stream.texts[each.name or 0] for each in calls.reaching(impure) | calls.users}
        declared = {name for each in part.everything for name in each.names}
        methods = {name for each in part.functions if each.is_member for name in each.names}
        self.fixed = {*declared, *calls.template_parameters, *calls.types, *filter(_is_number, part.words), *SPACES}
        self.fixed -= part.fields | methods | self.impure
        self._functions = {name for each in part.functions for name in each.names}
        aliases = [stream.before(range(index, len(stream.tokens)), ";") for index in part.places(("typedef", "using"))]
        self._references: set[str] = set()  # the aliases that may stand for one
        for alias in aliases:
            if self.may_refer(stream.words(alias)):
                names = (
                    [name for name, _ in declarators(stream, alias)] if stream.texts[alias.start] == "typedef" else []
                )
                self._references.update(stream.texts[name or alias.start + 1] for name in names or [None])
        self._take_references = {
            stream.texts[each.name or 0]
            for each in part.functions
            for span in (parameters_of(stream, each.parameters) if each.parameters else ())
            if self.may_refer(stream.words(stream.before(span, "=")))
        }
        operators = (each for each in part.functions if each.is_member and not each.names and each.parameters)
        self.operators_may_write = "operator" in self._take_references or any(
            "const" not in stream.words(range(stream.closing(each.parameters or 0), each.body or each.span.stop))
            for each in operators
        )

    def may_refer(self, words: list[str]) -> bool:
        """Whether a type may be a reference through which something can be written."""
        own = words[max((n + 1 for n, word in enumerate(words) if word == "*"), default=0) :]
        is_const = not {"const", "constant"}.isdisjoint(own[: own.index("<")] if "<" in own else own)
        return not self._references.isdisjoint(words) or (not {"&", "&&"}.isdisjoint(words) and not is_const)

    def takes_only_values(self, function: str) -> bool:
        is_known = function in self._functions or function in self.calls.types or function in standard_names()
        return is_known and function not in self._take_references and function not in _WRITE_ARGUMENTS


class _Variable(NamedTuple):
    origin: int  # the token of its declaration
    depth: int  # how many branches that are not uniform stand around that
    is_const: bool


_Scope = ChainMap[str, _Variable]


class Head(NamedTuple):
    start: range
    condition: range
    step: range


def head_of(part: Part, statement: Statement) -> Head:
    """A range-based `for` has a start alone."""
    head, stream = statement.head or range(0), part.stream
    cuts = [index for index in stream.walk(head) if stream.texts[index] == ";"]
    if not cuts:
        return Head(head, range(0), range(0)) if statement.kind == "for" else Head(range(0), head, range(0))
    end = cuts[1] if cuts[1:] else head.stop
    return Head(range(head.start, cuts[0]), range(cuts[0] + 1, end), range(end + 1, head.stop))


def jumps_ending_at(statement: Statement) -> tuple[str, ...]:
    return ("break", "continue") if statement.kind in LOOPS else ("break",) if statement.kind == "switch" else ()


def jumps_out_of(part: Part, statement: Statement, kinds: tuple[str, ...]) -> Iterator[Statement]:
    """The statements of these kinds, among `break`, `continue` and `return`, whose targets are outside it."""
    if statement.kind == ";" and part.stream.texts[statement.span.start] in kinds:
        yield statement
    own = jumps_ending_at(statement)
    for inner in statement.parts:
        yield from jumps_out_of(part, inner, tuple(kind for kind in kinds if kind not in own))


class Uniformity:
    """Of one function's body."""

    def __init__(
        self, part: Part, facts: Facts, body: Statement, owner: Declaration | None, parameters: Mapping[int, bool]
    ) -> None:
        """`parameters` says of each name's token whether it is uniform. A lambda has no `owner`, and trusts no name."""
        self._part, self._facts, self._stream, self._texts = part, facts, part.stream, part.stream.texts
        self._fixed = facts.fixed if owner else facts.calls.types
        self._own = {each.name for each in template_parameters(part.stream, owner)} if owner else set()
        self._varying = {origin for origin, is_uniform in parameters.items() if not is_uniform}
        self._varying_tokens: set[int] = set()
        self.divergent: set[int] = set()  # the first tokens of the statements whose lanes may part
        scope = {self._texts[origin]: _Variable(origin, 0, False) for origin in parameters}
        known = -1
        self._rounds = 0
        while known < (known := len(self._varying) + len(self.divergent)):
            self._rounds += 1
            self._statement(body, ChainMap(scope), 0, {})

    def varies(self, span: range) -> bool:
        index = span.start
        while index < span.stop:
            if self._texts[index] in _SAME_FOR_ALL and self._texts[index] not in self._part.library.by_name:
                index = self._stream.closing(self._facts.calls.arguments_of(index) or index)
                if self._texts[index] != ")":
                    return True
            elif index in self._varying_tokens:
                return True
            index += 1
        return False

    def _statement(self, statement: Statement, scope: _Scope, depth: int, targets: dict[str, tuple[int, int]]) -> None:
        """`targets` has the first token and the inner depth of the statements that `break` and `continue` belong to."""
        start = statement.span.start
        if statement.kind == ";":
            self._simple(statement.span[:-1], scope, depth)
            if (target := targets.get(self._texts[start])) and depth > target[1]:
                self.divergent.add(target[0])
            return
        scope, head = scope.new_child(), head_of(self._part, statement)
        if statement.head is not None:
            inner = depth + (start in self.divergent)
            self._simple(head.start, scope, depth)
            # A loop's own counter is the same for all lanes that are still in the loop.
            scope.maps[0] = {name: each._replace(depth=inner) for name, each in scope.maps[0].items()}
            self._simple(head.condition, scope, inner, is_condition=True)
            self._simple(head.step, scope, inner)
            if self._texts[start + 1] != "constexpr" and self.varies(head.condition):
                self.divergent.add(start)
            depth += 2 * (start in self.divergent)
            targets = targets | dict.fromkeys(jumps_ending_at(statement), (start, depth))
        for inner_statement in statement.parts:
            self._statement(inner_statement, scope, depth, targets)

    def _declarators(self, span: range, is_condition: bool) -> list[tuple[int, range]]:
        found = declarators(self._stream, span)
        if not found or found[0][0] is None or (is_condition and self._texts[found[0][0] + 1] != "="):
            return []
        words = [self._texts[index] for index in self._stream.walk_declaration(range(span.start, found[0][0]))]
        is_type = all(word.isidentifier() or word in ("::", "<", "*", "&", "&&") for word in words)
        if not is_type or (words[:1] and (words[0] in ("return", "using") or not words[0].isidentifier())):
            return []
        return [(name, piece) for name, piece in found if name is not None]

    def _simple(self, span: range, scope: _Scope, depth: int, is_condition: bool = False) -> None:
        stream, texts = self._stream, self._texts
        declared = self._declarators(span, is_condition)
        if texts[span.start] == "typedef" and span:
            return scope.update({texts[name]: _Variable(name, depth, True) for name, _ in declared})
        for name, piece in declared:
            specifiers = stream.before(range(span.start, declared[0][0]), "*", "&", "&&")
            words = [*stream.words(specifiers), *stream.words(range(max(piece.start, specifiers.stop), name))]
            self._declare(name, words, range(name + 1, piece.stop), scope, depth)
        if not declared and (opening := self._bindings(span)):
            for piece in stream.split(stream.inside(opening)):
                self._declare(piece.start, ["&"], range(stream.closing(opening) + 1, span.stop), scope, depth)
            return None
        for piece in () if declared else stream.split(span):
            target = piece.start + (texts[piece.start] in STEPS)
            is_step = len(piece) == 2 and not set(STEPS).isdisjoint(stream.words(piece))
            variable = scope.get(texts[target]) if is_step or texts[piece.start + 1] in ASSIGNMENTS else None
            self._expression(piece, scope, assigned=target if variable else None)
            if variable and (depth > variable.depth or self.varies(piece)):
                self._varying.add(variable.origin)
        return None

    def _bindings(self, span: range) -> int | None:
        """The bracket of `auto [a, b] = ...`."""
        specifiers = self._stream.before(span, "[", "=", "(")
        return (
            specifiers.stop
            if "auto" in self._stream.words(specifiers) and self._texts[specifiers.stop] == "["
            else None
        )

    def _holds_a_number(self, words: list[str]) -> bool:
        """Whether a variable of this type changes only in ways that show. An object could also hand out its address."""
        if "*" in words:
            return True
        bare = [part for word in words for part in self._part.library.spelled_out(word) if part not in _QUALIFIERS]
        is_open = len(bare) == 1 and bare[0] in ("auto", *self._own)
        return all(map(_is_number, bare)) or (is_open and not self._facts.operators_may_write)

    def _declare(self, name: int, words: list[str], rest: range, scope: _Scope, depth: int) -> None:
        """`words` are those of its type, and `rest` is all after its name."""
        texts, calls = self._texts, self._facts.calls
        is_const = "*" not in words and not {"const", "constexpr", "constant"}.isdisjoint(words)
        scope[texts[name]] = _Variable(name, depth, is_const)
        self._expression(rest, scope)
        if self._facts.may_refer(words):
            bound = (scope.get(texts[index]) for index in rest if texts[self._stream.enclosing(index)] != "[")
            self._varying.update(
                each.origin for each in bound if each and not each.is_const and not self._is_memory(each)
            )
        is_plain = {"&", "&&", "threadgroup", "volatile"}.isdisjoint(words) and texts[name + 1] not in ("[", ":")
        # A constructor may call SIMD functions. A long chain of assignments is not worth following to its end.
        is_plain &= not calls.is_everywhere or calls.types.isdisjoint(words)
        is_plain &= is_const or (self._holds_a_number(words) and self._rounds <= _MOST_ROUNDS)
        if (not is_plain or self.varies(rest)) and "constexpr" not in words:
            self._varying.add(name)
        if name in self._varying:
            self._varying_tokens.add(name)

    def _is_memory(self, variable: _Variable) -> bool:
        return not {"constant", "device"}.isdisjoint(self._type_words(variable.origin))

    def _expression(self, span: range, scope: _Scope, assigned: int | None = None) -> None:
        texts, facts = self._texts, self._facts
        for index in span:
            text = texts[index]
            if facts.calls.publishes_lanes(index) and (not is_name(text) or facts.calls.arguments_of(index)):
                self._varying_tokens.add(index)
            if not is_name(text) and text not in ("this", "volatile"):
                continue
            if text == "this" or (text in facts.impure and text not in scope and text not in self._own):
                self._varying_tokens.add(index)
            if texts[index - 1] in (".", "->", "::") or texts[index + 1] == "::":
                continue
            variable = scope.get(text)
            if variable and not variable.is_const and index != assigned and not self._only_reads(index, variable):
                self._varying.add(variable.origin)
            is_fixed = (
                text in self._fixed or text in self._own or (texts[index + 1] in "(<" and text in standard_names())
            )
            if variable.origin in self._varying if variable else not is_fixed:
                self._varying_tokens.add(index)

    def _only_reads(self, index: int, variable: _Variable) -> bool:
        stream, texts, end = self._stream, self._texts, index + 1
        is_memory = self._is_memory(variable)
        while texts[end] in (".", "["):
            if is_memory and texts[end] == "[":
                return True
            is_field = texts[end + 1].strip("xyzwrgba") or texts[end + 1] in self._part.fields
            if (
                texts[end] == "."
                and not is_memory
                and is_field
                and not any(map(_is_number, self._type_words(variable.origin)))
            ):
                return False  # the member could be an array, which gives its address away
            end = stream.closing(end) + 1 + (texts[end] == ".")
        is_constant = "constant" in self._type_words(variable.origin) and texts[variable.origin - 1] == "&"
        return is_constant or (texts[end] != "{" and is_only_read(self._facts, index, end))

    def _type_words(self, origin: int) -> list[str]:
        return self._texts[self._stream.start_after(origin, "(", ",", ";", "{", "}") : origin]
