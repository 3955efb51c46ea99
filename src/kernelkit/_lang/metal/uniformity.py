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
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.vocabulary import SPACES, standard_names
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


class Facts:
    """What holds in every function of a part."""

    def __init__(self, part: Part, calls: Calls) -> None:
        self.syntax, self.calls, stream = part.stream, calls, part.stream
        impure = {
            word
            for word in part.words
            if word.startswith(_OWN_TO_A_LANE) and word in (*standard_names(), *_OWN_TO_A_LANE)
        }
        self.impure = impure | {stream.texts[each.name or 0] for each in calls.reaching(impure) | calls.users}
        declared = {name for each in part.everything for name in each.names}
        methods = {name for each in part.functions if each.is_member for name in each.names}
        self.fixed = {*declared, *calls.template_parameters, *calls.types, *standard_names(), *SPACES}
        self.fixed -= part.fields | methods | self.impure
        self._functions = {name for each in part.functions for name in each.names}
        self._take_references = {
            name
            for each in part.functions
            for span in (parameters_of(stream, each.parameters) if each.parameters else ())
            if not {"&", "&&"}.isdisjoint(words := stream.words(span)) and {"const", "constant"}.isdisjoint(words)
            for name in each.names
        }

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


def jumps_out_of(part: Part, statement: Statement, kinds: tuple[str, ...]) -> Iterator[Statement]:
    """The statements of these kinds, among `break`, `continue` and `return`, whose targets are outside it."""
    if statement.kind == ";" and part.stream.texts[statement.span.start] in kinds:
        yield statement
    own = ("break", "continue") if statement.kind in LOOPS else ("break",) if statement.kind == "switch" else ()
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
        while known < (known := len(self._varying) + len(self.divergent)):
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
            jumps = ("break", "continue") if statement.kind in LOOPS else ("break",) * (statement.kind == "switch")
            targets = targets | dict.fromkeys(jumps, (start, depth))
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
            words = {*stream.words(range(span.start, declared[0][0])), *stream.words(range(piece.start, name))}
            is_const = "*" not in words and not words.isdisjoint(("const", "constexpr", "constant"))
            scope[texts[name]] = _Variable(name, depth, is_const)
            self._expression(range(name + 1, piece.stop), scope)
            is_plain = words.isdisjoint(("&", "&&", "threadgroup", "volatile")) and texts[name + 1] not in ("[", ":")
            # A constructor may call SIMD functions.
            is_plain &= not self._facts.calls.is_everywhere or words.isdisjoint(self._facts.calls.types)
            is_uniform = is_plain and not self.varies(range(name, piece.stop))
            if not is_uniform and "constexpr" not in words:
                self._varying.add(name)
            if name in self._varying:
                self._varying_tokens.add(name)
        for piece in () if declared else stream.split(span):
            target = piece.start + (texts[piece.start] in STEPS)
            is_step = len(piece) == 2 and not set(STEPS).isdisjoint(stream.words(piece))
            variable = scope.get(texts[target]) if is_step or texts[piece.start + 1] in ASSIGNMENTS else None
            self._expression(piece, scope, assigned=target if variable else None)
            if variable and (depth > variable.depth or self.varies(piece)):
                self._varying.add(variable.origin)
        return None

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
            if variable.origin in self._varying if variable else text not in self._fixed and text not in self._own:
                self._varying_tokens.add(index)

    def _only_reads(self, index: int, variable: _Variable) -> bool:
        stream, texts, end = self._stream, self._texts, index + 1
        is_memory = not {"constant", "device"}.isdisjoint(self._type_words(variable.origin))
        while texts[end] in (".", "["):
            if is_memory and texts[end] == "[":
                return True
            if texts[end] == "." and not is_memory and texts[end + 1].strip("xyzwrgba"):
                return False  # the member could be an array, which gives its address away
            end = stream.closing(end) + 1 + (texts[end] == ".")
        opening = stream.enclosing(index)
        is_bound = texts[opening] == "[" and texts[opening - 1] in ("auto", "&")
        is_constant = "constant" in self._type_words(variable.origin) and texts[variable.origin - 1] == "&"
        return is_constant or (not is_bound and texts[end] != "{" and is_only_read(self._facts, index, end))

    def _type_words(self, origin: int) -> list[str]:
        start = origin
        while self._texts[start - 1] not in ("(", ",", ";", "{", "}", ""):
            start -= 1
        return self._texts[start:origin]
