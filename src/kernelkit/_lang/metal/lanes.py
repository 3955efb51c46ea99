"""Keeps track of the active lanes, on which Metal's SIMD functions act.

CUDA does not promise that lanes meet again after a branch, so they are followed by votes. Each branch that may
part them, and has a SIMD call inside, gets a `_Lanes` of its own (include/metal/lanes.h):

    if (x > 0) {                    if (b.split(a, x > 0)) {
        if (x > 9) return;              if (x > 9) { b.leave(); a.leave(); return; } b.rejoin();
        y = simd_sum(x);                y = simd_sum(b, x);
    }                               } a.rejoin();
    z = simd_sum(x);                z = simd_sum(a, x);

A lane that leaves a kernel needs no vote, since no warp operation waits for threads that have ended.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count

from kernelkit._lang.metal.calls import Calls
from kernelkit._lang.metal.declarations import Declaration, declared_name, parameters_of
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.expressions import conditionals_in
from kernelkit._lang.metal.lockstep import wait_around_lone_writes
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.uniformity import LOOPS, Facts, Uniformity, head_of, jumps_ending_at, jumps_out_of
from kernelkit._lang.statements import Malformed, Statement, parse_statement
from kernelkit._lang.uses import ASSIGNMENTS

LANES = "__kk_lanes"
_LONGEST_COPIED_LOOP = 1500  # tokens; in a longer one the tests are lost among the rest
_MOVE_ONLY = ("simd_shuffle", "quad_shuffle", "simdgroup_barrier")
_JUMPS = ("break", "continue", "return")


@dataclass(frozen=True)
class _Region:
    """Code that one set of lanes runs."""

    lanes: str
    stop: int  # the token after it
    loop: int | None = None  # the first token of the outermost loop within it that is under way
    repeats: bool = False  # whether any loop is, that has been given a copy for a whole SIMD group
    votes: Mapping[str, str] | None = None  # what each kind of jump has to do first


class _Body:
    """Follows the lanes through one function or lambda."""

    def __init__(
        self, tracker: Tracker, opening: int, owner: Declaration | None, parameters: Mapping[int, bool]
    ) -> None:
        self.tracker, self.part, self.edits = tracker, tracker.part, tracker.edits
        self.is_kernel, self.start = owner in tracker.kernels, owner.start if owner else opening
        self.stream, self.texts, self.calls = self.part.stream, self.part.stream.texts, tracker.calls
        try:
            self.body = parse_statement(self.stream, opening)
        except Malformed as error:
            raise self.stream.error(error.index, str(error)) from None
        self.uniformity = Uniformity(self.part, tracker.facts, self.body, owner, parameters)
        inside, self.sites = self.stream.inside(opening), list[int]()
        index = inside.start
        while index < inside.stop:
            if nested := tracker.nested.get(index):
                index = self.stream.closing(nested)
            elif self.calls.passes_lanes(index) or self.calls.publishes_lanes(index):
                self.sites.append(index)
            index += 1
        self.variables: list[str] = []
        self.has_bindings = any(self.texts[i] == "[" and self.texts[i - 1] in ("auto", "&", "&&") for i in inside)

    def sites_in(self, span: range) -> list[int]:
        return self.sites[bisect_left(self.sites, span.start) : bisect_left(self.sites, span.stop)]

    def new_lanes(self) -> str:
        self.variables.append(f"{LANES}_{next(self.tracker.numbers)}")
        return self.variables[-1]

    def run(self) -> str:
        """Returns what the body has to start with, once it has its own lanes."""
        self.statement(self.body, _Region(LANES, self.body.span.stop))
        wait_around_lone_writes(self.part, self.edits, self.body, self.start, self.uniformity.divergent)
        restores = not self.is_kernel and any(map(self.calls.publishes_lanes, self.sites))
        declarations = f"_Lanes {', '.join(self.variables)}; " * bool(self.variables)
        return declarations + f"const _Lanes::Restorer __kk_restorer{{{LANES}}}; " * restores

    def statement(self, statement: Statement, region: _Region) -> None:
        if statement.kind == ";" and self.is_constant(statement):
            return
        self.check_can_be_followed(statement)
        if statement.kind == ";":
            votes = (region.votes or {}).get(self.texts[statement.span.start], "")
            self.edits.wrap(statement.span, votes + self.publication(statement.span, region, "; "))
            self.expression(statement.span, region)
        elif statement.kind == "{":
            for inner in statement.parts:
                self.statement(inner, region)
        elif statement.head is not None and (self.sites_in(statement.span) or any(self.escapes(statement))):
            head = head_of(self.part, statement)
            self.edits.wrap(statement.span, self.publication(head.start, region, "; "))
            self.expression(head.start, region)
            if statement.span.start in self.uniformity.divergent:
                self.divergent(statement, region)
            else:
                self.uniform(statement, region)

    def check_can_be_followed(self, statement: Statement) -> None:
        if statement.kind == "switch" and statement.parts[0].kind != "{" and self.sites:
            raise self.stream.refusal(statement.span.start, "a switch without braces in a function with SIMD calls")
        is_over_range = statement.kind == "for" and ";" not in self.stream.words(statement.head or range(0))
        if is_over_range and self.tracker.has_own_ranges and self.sites_in(statement.span):
            raise self.stream.refusal(statement.span.start, "SIMD calls in a loop over a range with its own begin()")

    def is_constant(self, statement: Statement) -> bool:
        words = self.stream.words(self.stream.before(statement.span, "=", "(", "{"))
        return not {"constexpr", "static_assert", "using", "typedef"}.isdisjoint(words)

    def escapes(self, statement: Statement) -> list[str]:
        return [self.texts[jump.span.start] for jump in jumps_out_of(self.part, statement, _JUMPS)]

    def publication(self, span: range, region: _Region, separator: str) -> str:
        return f"{region.lanes}.publish(){separator}" * any(map(self.calls.publishes_lanes, self.sites_in(span)))

    def operand(self, span: range, region: _Region) -> None:
        """An expression that is evaluated apart from the start of its statement."""
        if publication := self.publication(span, region, ", "):
            self.edits.wrap(span, f"({publication}", ")")
        self.expression(span, region)

    def branch(self, statement: Statement, region: _Region, first: str = "", last: str = "") -> None:
        if statement.kind != "{" or first or last:
            self.edits.wrap(statement.span, f"{{ {first}", f" {last}}}")
        self.statement(statement, region)

    def votes_within(self, statement: Statement, votes: Mapping[str, str] | None) -> dict[str, str]:
        """Without those of the jumps that end at this statement."""
        return {kind: text for kind, text in (votes or {}).items() if kind not in jumps_ending_at(statement)}

    def gains_from_a_copy(self, loop: Statement, region: _Region) -> bool:
        """Whether it has a call that would ask, each time round, whether all lanes are active."""
        # The copies are a lambda, which can neither return for its function nor capture a structured binding.
        if len(loop.span) > _LONGEST_COPIED_LOOP or self.escapes(loop) or self.has_bindings:
            return False
        has_constant_mask = self.is_kernel and region.lanes == LANES
        names = (self.texts[index] for index in self.sites_in(loop.span) if self.calls.passes_lanes(index))
        return any(not (has_constant_mask and name.startswith(_MOVE_ONLY)) for name in names)

    def uniform(self, statement: Statement, region: _Region) -> None:
        region, head = replace(region, votes=self.votes_within(statement, region.votes)), head_of(self.part, statement)
        if statement.kind in LOOPS:
            if is_copied := not region.repeats and self.gains_from_a_copy(statement, region):
                self.edits.wrap(statement.span, f"__KK_TWICE({region.lanes}) ", f" __KK_WHOLE_OR_NOT({region.lanes})")
            region = replace(region, loop=region.loop or statement.span.start, repeats=region.repeats or is_copied)
        if self.texts[statement.span.start + 1] != "constexpr":
            self.operand(head.condition, region)
        self.operand(head.step, region)
        for inner in statement.parts:
            self.branch(inner, region)

    def divergent(self, statement: Statement, outer: _Region) -> None:
        votes, escapes = dict(outer.votes or {}), set(self.escapes(statement))
        if escapes and self.sites_in(range(outer.loop or statement.span.stop, outer.stop)):
            voters = escapes - {"return"} if self.is_kernel else escapes
            votes |= {kind: f"{outer.lanes}.leave(); {votes.get(kind, '')}" for kind in voters}
            self.edits.wrap(statement.span, "", f" {outer.lanes}.{'rejoin' if voters else 'recount'}();")
        votes, head = self.votes_within(statement, votes), head_of(self.part, statement)
        inside = range(head.condition.start, statement.span.stop) if statement.kind == "for" else statement.span
        inner = _Region("", statement.span.stop, None, outer.repeats, votes)
        if statement.kind in LOOPS and self.sites_in(inside):
            return self.loop(statement, outer, inner)
        if any(self.sites_in(each.span) for each in statement.parts):
            inner = replace(inner, lanes=self.new_lanes())
            self.part_at_condition(statement, outer, inner.lanes)
        self.operand(head.condition, outer)
        for each in statement.parts:
            self.branch(each, replace(inner, stop=each.span.stop))
        return None

    def check_is_expression(self, condition: range) -> None:
        name = declared_name(self.stream, condition)
        if name is not None and self.texts[name + 1] == "=":
            raise self.stream.refusal(name, "a declaration in the condition of a branch that has SIMD calls")

    def part_at_condition(self, statement: Statement, outer: _Region, lanes: str) -> None:
        condition = head_of(self.part, statement).condition
        self.check_is_expression(condition)
        if statement.kind == "if":
            self.edits.wrap(condition, f"{lanes}.split({outer.lanes}, (", "))")
        elif not self.uniformity.varies(condition):
            self.edits.wrap(condition, f"({lanes} = {outer.lanes}, ", ")")
        else:
            cases = self.cases(statement)
            self.edits.wrap(condition, f"{lanes}.choose({outer.lanes}, (", f"), [&](auto __it) {{ {cases} }})")

    def always_jumps(self, statement: Statement) -> bool:
        if statement.kind == "{":
            return any(map(self.always_jumps, statement.parts))
        if statement.kind == "if":
            return len(statement.parts) == 2 and all(map(self.always_jumps, statement.parts))
        return self.texts[statement.span.start] in _JUMPS

    def cases(self, statement: Statement) -> str:
        """A function's body that gives lanes the same number if they start at the same place."""
        parts, text = statement.parts[0].parts, ""
        for number, each in enumerate(parts):
            if each.kind != "case":
                continue
            is_entered = number and parts[number - 1].kind != "case" and not self.always_jumps(parts[number - 1])
            if is_entered and self.sites_in(range(each.span.start, statement.span.stop)):
                raise self.stream.refusal(each.span.start, "falling through to SIMD calls in a switch that parts lanes")
            is_last = parts[number + 1 : number + 2] == () or parts[number + 1].kind != "case"
            text += self.edits.render(each.span) + f" return {number}; " * is_last
        return f"switch (__it) {{ {text}}} return -1;"

    def loop(self, statement: Statement, outer: _Region, inner: _Region) -> None:
        """`staying` are the lanes that are still in the loop, and `running` those still in this round."""
        staying, running, head, (body,) = (
            self.new_lanes(),
            self.new_lanes(),
            head_of(self.part, statement),
            statement.parts,
        )
        self.edits.wrap(statement.span, f"{staying} = {outer.lanes}; ")
        votes, last = dict(inner.votes or {}), ""
        if any(jumps_out_of(self.part, body, ("break", "return"))):
            last = votes["continue"] = f"{staying}.rejoin(); "
            for kind in ("break", *("return",) * (not self.is_kernel)):
                votes[kind] = f"{staying}.leave(); {votes.get(kind, '')}"
        if self.uniformity.varies(head.condition):
            self.check_is_expression(head.condition)
            self.edits.wrap(head.condition, f"{staying}.split({staying}, (", "))")
        for span in (head.condition, head.step):
            self.operand(span, replace(inner, lanes=staying))
        self.branch(
            body, replace(inner, lanes=running, stop=body.span.stop, votes=votes), f"{running} = {staying}; ", last
        )

    def expression(self, span: range, region: _Region) -> None:
        if not self.sites_in(span):
            return
        done = span.start
        for condition, *arms in conditionals_in(self.stream, span):
            self.without_conditionals(range(done, condition.start), region)
            self.choice(condition, arms, region)
            done = arms[-1].stop
        self.without_conditionals(range(done, span.stop), region)

    def choice(self, condition: range, arms: list[range], region: _Region) -> None:
        inner = region
        if any(map(self.sites_in, arms)) and self.uniformity.varies(condition):
            inner = replace(region, lanes=self.new_lanes())
            self.edits.wrap(condition, f"{inner.lanes}.split({region.lanes}, (", "))")
            whole = range(condition.start, arms[-1].stop)
            is_statement = self.texts[whole.stop] == ";" and self.texts[whole.start - 1] not in (*ASSIGNMENTS, ":")
            if not is_statement and self.publication(range(arms[0].start, whole.stop), inner, ""):
                self.edits.wrap(whole, f"{region.lanes}.published_again(", ")")
        self.expression(condition, region)
        for arm in arms:
            self.expression(arm, inner) if inner is region else self.operand(arm, inner)

    def without_conditionals(self, span: range, region: _Region) -> None:
        if not self.sites_in(span):
            return
        top = list(self.stream.walk(span))
        cuts = [index for index in top if self.texts[index] in (*ASSIGNMENTS, ",", ";", "return")]
        if cuts:
            for start, stop in zip([span.start - 1, *cuts], [*cuts, span.stop], strict=True):
                self.without_conditionals(range(start + 1, stop), region)
            return
        for operators in (("||", "or"), ("&&", "and")):
            if cut := next((index for index in reversed(top[1:]) if self.texts[index] in operators), None):
                return self.choice(range(span.start, cut), [range(cut + 1, span.stop)], region)
        for index in top:
            if self.calls.passes_lanes(index):
                self.tracker.pass_lanes(index, region.lanes)
            elif self.texts[index] in ("(", "[", "{") and index not in self.tracker.nested.values():
                self.expression(self.stream.inside(index), region)
        return


class Tracker:
    def __init__(self, part: Part, edits: Edits, gone: list[Declaration], kernels: list[Declaration]) -> None:
        self.part, self.edits, self.kernels = part, edits, kernels
        self._functions = [each for each in part.functions if each not in gone]
        self.calls = Calls(part, self._functions, kernels)
        self.facts = Facts(part, self.calls)
        self.numbers = count(1)
        self.has_own_ranges = any(each.names[:1] == ["begin"] for each in part.functions)
        # The bodies that are followed apart from the code around them, by their first tokens.
        local = (each.body for each in part.everything if each.kind == "type" and each.body)
        self.nested = {body: body for body in (*self.calls.lambdas.values(), *local)}
        self._passed: set[int] = set()

    def pass_lanes(self, index: int, lanes: str) -> None:
        self._add_first(self.calls.arguments_of(index) or index, lanes)
        self._passed.add(index)

    def _add_first(self, opening: int, text: str) -> None:
        is_alone = not parameters_of(self.part.stream, opening)
        self.edits.erase(self.part.stream.inside(opening) if is_alone else ())
        self.edits.append(opening, text + ", " * (not is_alone))

    def follow_kernel(self, kernel: Declaration, parameters: Mapping[int, bool]) -> str:
        """Returns what it has to start with."""
        body = _Body(self, kernel.body or 0, kernel, parameters)
        return f"_Lanes {LANES} = _Lanes::everyone(); {body.run()}" if body.sites else ""

    def follow_the_rest(self) -> None:
        stream, inherit = self.part.stream, f"_Lanes {LANES} = _Lanes::inherited(); "
        for function in self.part.functions:
            if function in self.kernels or function.parameters is None:
                continue
            is_explicit = stream.texts[function.name or 0] in self.calls.explicit
            if is_explicit and self.edits.current(function.parameters):
                self._add_first(function.parameters, f"_Lanes {LANES}")
            if function.body is not None and function in self.calls.users:
                if stream.texts[(function.name or 0) - 1] == "~":
                    raise stream.refusal(function.name or 0, "SIMD calls in a destructor")
                names = (declared_name(stream, span) for span in parameters_of(stream, function.parameters))
                body = _Body(self, function.body, function, {name: False for name in names if name})
                self.edits.erase(
                    i for i in range(function.start, function.parameters) if stream.texts[i] == "constexpr"
                )
                self.edits.append(function.body, " " + inherit * (not is_explicit) + body.run())
        for opening in self.calls.lambdas.values():
            if self.edits.current(opening) and (body := _Body(self, opening, None, {})).sites:
                self.edits.append(opening, " " + inherit + body.run())
        for index in self.part.places(self.calls.explicit):
            if index not in self._passed and self.edits.current(index) and self.calls.passes_lanes(index):
                if not (self._is_unevaluated(index) or self._initialises_plainly(index)):
                    raise stream.refusal(
                        index, "a SIMD call in a default value, or in a choice among a constructor's initialisers"
                    )
                self.pass_lanes(index, "_Lanes::inherited()")

    def _is_unevaluated(self, index: int) -> bool:
        while (index := self.part.stream.enclosing(index)) >= 0:
            if self.part.stream.texts[index - 1] in ("decltype", "sizeof", "noexcept"):
                return True
        return False

    def _initialises_plainly(self, index: int) -> bool:
        """Whether it stands among a constructor's initialisers, where all lanes that entered reach it."""
        stream = self.part.stream
        lists = (range(stream.closing(each.parameters or 0), each.body or 0) for each in self._functions)
        return any(index in span and {"?", "&&", "||"}.isdisjoint(stream.words(span)) for span in lists)
