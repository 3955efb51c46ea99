"""Cuts a kernel into loops over its block's threads, at its barriers and at tests of a thread's position.

The kernel then runs once for each block, with no fibers, and its loops can be vectorised:

    int t = threadIdx.x;                    for (int step = 128; step; step /= 2)
    for (int step = 128; step; step /= 2) {     Threads(all, [](int t) { return t < step; })
        if (t < step) s[t] += s[t + step];          .each([](int t) { s[t] += s[t + step]; });
        __syncthreads();
    }

Control flow around a barrier must visibly be the same for all threads. A variable is kept once if it is
uniform, computed again in each loop if it follows from the thread's position, and else kept in an array.
What does not fit is `Unsuitable`, or fails to compile, and runs on fibers. See include/cpu/builtin/regions.h.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from kernelkit._backends.cpu.variation import (
    Declarator,
    Name,
    Unsuitable,
    Variation,
    declarators,
    variation_of,
)
from kernelkit._lang.outline import KernelDeclaration, Outline
from kernelkit._lang.statements import Statement, parse_statement
from kernelkit._lang.uses import ASSIGNMENTS, end_of_members, may_change, occurrences

Scope = dict[str, Name]
_THREAD = "const ::uint3 threadIdx, const int __kk_rank"
_ONCE_PER_BLOCK = {"__shared__", "static", "constexpr", "typedef", "using", "static_assert", "namespace"}
_NEVER_CUT = {"goto", "__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"}
_UNIFORM_BUILT_INS = ("blockIdx", "blockDim", "gridDim", "warpSize")


@dataclass
class Changes:
    """By token: text to put before it, text to put in its place, and text to put after it."""

    before: dict[int, str] = field(default_factory=dict)
    instead: dict[int, str] = field(default_factory=dict)
    after: dict[int, str] = field(default_factory=dict)


class _NeedsArray(Exception):
    """The variable of this origin has turned out to need an array, so the work starts again."""


@dataclass
class _Region:
    """Statements that go into one loop."""

    first: int
    opening: str
    last: int
    braces: int
    storage: str = ""  # declared ahead of the loop


class _Fission:
    def __init__(self, outline: Outline, kernel: KernelDeclaration, varying: set[int]) -> None:
        self.syntax, self.texts = outline.syntax, outline.syntax.texts
        self.kernel, self.varying = kernel, varying
        self.outline = outline
        self.changes = Changes()
        self.region: _Region | None = None
        self.arrays = self.cuts = 0

    def put_before(self, index: int, text: str) -> None:
        self.changes.before[index] = self.changes.before.get(index, "") + text

    def put_after(self, index: int, text: str) -> None:
        self.changes.after[index] = self.changes.after.get(index, "") + text

    def erase(self, span: Iterable[int]) -> None:
        self.changes.instead.update(dict.fromkeys(span, ""))

    def run(self, body: Statement) -> None:
        names = [*self.outline.constants, *_UNIFORM_BUILT_INS, *(parameter.name for parameter in self.kernel.template)]
        scope = dict.fromkeys(names, Name(Variation.UNIFORM)) | {"threadIdx": Name(Variation.POSITIONAL)}
        # The source's own min and max could do anything.
        scope |= dict.fromkeys(filter(self.outline.defines, ("min", "max")), Name(Variation.FREE))
        start = "::__kk::Threads __kk_threads(__kk_place); bool __kk_left[1024];"
        if "return" in self.syntax.words(body.span):
            start += "__kk_threads.each([&](::uint3, int __kk_rank) { __kk_left[__kk_rank] = false; });"
        for number, name in enumerate(parameter.name for parameter in self.kernel.parameters):
            origin = -1 - number
            if origin in self.varying:
                array = self.new_array()
                start += self.storage(array, f"::__kk::PerThread<decltype({name})>")
                start += f"__kk_threads.each([&](::uint3, int __kk_rank) {{ {array}.set(__kk_rank, {name}); }});"
                self.declare(scope, name, Name(Variation.FREE, binding=f"auto& {name} = {array}[__kk_rank];"))
            elif name:
                changes = may_change(self.outline, body.span, name)
                self.declare(scope, name, Name(Variation.UNIFORM, changes, guarded=True, origin=origin))
                start += self.scalar_checks(body.span, name)
        self.put_after(body.span.start, start)
        self.statements(body.parts, scope, ends_kernel=True)

    def scalar_checks(self, span: range, parameter: str) -> str:
        """An array or an object among a parameter's parts could give away its address, or run code."""
        uses = (range(index, end_of_members(self.syntax, index)) for index in occurrences(self.syntax, span, parameter))
        parts = {self.syntax.spell(use) + "[0]" * (len(use) > 1 and self.texts[use.stop] == "[") for use in uses}
        return "".join(f"static_assert(::__kk::is_scalar_value<decltype({part})>);" for part in sorted(parts))

    def new_array(self) -> str:
        self.arrays += 1
        return f"__kk_private_{self.arrays}"

    def storage(self, array: str, type_: str) -> str:
        local = f"::__kk::OnStack<{type_}, {self.arrays}> {array}_local;"
        choice = f"auto& {array} = {array}_local.or_else({array}_static);"
        return f"static thread_local {type_} {array}_static; {local} {choice}"

    def declare(self, scope: Scope, name: str, meaning: Name) -> None:
        if name == "threadIdx":
            raise Unsuitable
        for other in (*scope.values(), meaning):
            if name in other.mentions:
                raise _NeedsArray(other.origin)  # its binding would now find the wrong variable
        scope.pop(name, None)
        scope[name] = meaning

    def opening(self, scope: Scope) -> tuple[str, int]:
        """A lambda up to its statements, and how many braces that leaves open."""
        captures = "".join(f", &{name} = ::__kk::read_only({name})" for name, each in scope.items() if each.guarded)
        bindings = [each.binding + "{" for each in scope.values() if each.binding]
        return f"[&{captures}]({_THREAD}) __attribute__((always_inline)) {{{''.join(bindings)}", 1 + len(bindings)

    def function(self, scope: Scope, statements: str) -> str:
        opening, braces = self.opening(scope)
        return opening + statements + "}" * braces

    def open_region(self, span: range, scope: Scope, threads: str = "__kk_threads") -> _Region:
        if self.region is None:
            opening, braces = self.opening(scope)
            self.region = _Region(span.start, f"{threads}.each({opening}", span.start, braces)
        self.region.last = span.stop - 1
        if "decltype" in self.syntax.words(span):
            raise Unsuitable  # it would see our references
        for name, meaning in scope.items():
            if meaning.variation != Variation.FREE and meaning.origin and may_change(self.outline, span, name):
                raise _NeedsArray(meaning.origin)
        return self.region

    def close_region(self, ends_kernel: bool = False) -> None:
        region, self.region = self.region, None
        if region is None:
            return
        self.put_before(region.first, region.storage + region.opening)
        self.put_after(region.last, "}" * region.braces + ");")
        returns = [index for index in range(region.first, region.last) if self.texts[index] == "return"]
        if any(self.texts[index + 1] != ";" for index in returns):
            raise Unsuitable
        if returns and not ends_kernel:
            self.changes.instead.update(dict.fromkeys(returns, "return void(__kk_left[__kk_rank] = true)"))
            staying = "[&](::uint3, int __kk_rank) { return !__kk_left[__kk_rank]; }"
            self.put_after(region.last, f"if (!__kk_threads.keep({staying})) return;")

    def is_barrier(self, statement: Statement, scope: Scope) -> bool:
        words = self.syntax.words(statement.span)
        group = words[0] if words[1:] == [".", "sync", "(", ")", ";"] else None
        if words[1:4] == ["::", "sync", "("] and words[5:] == [")", ";"]:
            group = words[4]
        return words == ["__syncthreads", "(", ")", ";"] or (group in scope and scope[group].is_block)

    def has_barrier(self, span: range) -> bool:
        return not {"__syncthreads", "sync"}.isdisjoint(self.syntax.words(span))

    def is_guard(self, statement: Statement, scope: Scope) -> bool:
        if statement.kind != "if" or len(statement.parts) != 1 or not statement.head:
            return False
        is_plain = self.texts[statement.span.start + 1] == "(" and ";" not in self.syntax.words(statement.head)
        return is_plain and variation_of(self.syntax, statement.head, scope) != Variation.FREE

    def statements(self, statements: tuple[Statement, ...], outer: Scope, ends_kernel: bool = False) -> None:
        scope = dict(outer)
        for number, statement in enumerate(statements):
            rest = range(statement.span.start, statements[-1].span.stop)
            if self.region and not self.has_barrier(rest):
                # Nothing declared from here on outlives this loop.
                self.open_region(rest, scope)
                break
            last = ends_kernel and number == len(statements) - 1
            if self.is_barrier(statement, scope):
                self.close_region()
                self.erase(statement.span)
                self.changes.instead[statement.span.start] = "::__kk::between_loops();"
                self.cuts += 1
            elif self.has_barrier(statement.span) or (statement.kind == "{" and not self.region):
                self.close_region()
                self.control(statement, scope, last)
            elif self.is_guard(statement, scope):
                self.close_region()
                self.guard(statement, scope, last)
            elif statement.kind != ";" or not self.simple(statement.span, scope, rest):
                self.open_region(statement.span, scope)
        self.close_region(ends_kernel)

    def guard(self, statement: Statement, scope: Scope, ends_kernel: bool) -> None:
        assert statement.head is not None
        (body,), condition = statement.parts, self.syntax.spell(statement.head)
        self.erase(range(statement.span.start, body.span.start))
        self.cuts += 1
        if self.syntax.words(body.span) in (["return", ";"], ["{", "return", ";", "}"]):
            staying = self.function(scope, f"return !({condition});")
            self.put_before(body.span.start, f"if (!__kk_threads.keep({staying}))")
        else:
            passing = self.function(scope, f"return bool({condition});")
            self.open_region(body.span, scope, f"::__kk::Threads(__kk_threads, {passing})")
            self.close_region(ends_kernel)

    def control(self, statement: Statement, outer: Scope, ends_kernel: bool) -> None:
        """A statement with a barrier inside, which the block executes as one."""
        if statement.kind == "{":
            return self.statements(statement.parts, outer, ends_kernel)
        if statement.kind in (";", "switch") or statement.head is None:
            raise Unsuitable
        scope, condition = dict(outer), statement.head
        if statement.kind == "for":
            start = self.syntax.before(statement.head, ";")
            condition = self.syntax.before(range(start.stop + 1, statement.head.stop), ";")
            found = declarators(self.syntax, start)
            for declarator in found or ():
                if not self.is_uniform(declarator, scope):
                    raise Unsuitable
                changes = may_change(self.outline, statement.parts[0].span, declarator.name)
                meaning = Name(Variation.UNIFORM, changes, guarded=True, origin=declarator.origin)
                self.declare(scope, declarator.name, meaning)
            steps = self.syntax.split(range(condition.stop + 1, statement.head.stop))
            steps += [] if found else self.syntax.split(start)
            if start == statement.head or not all(self.is_uniform_step(step, scope) for step in steps):
                raise Unsuitable
        if variation_of(self.syntax, condition, scope) != Variation.UNIFORM or ";" in self.syntax.words(condition):
            raise Unsuitable
        for part in statement.parts:
            self.put_before(part.span.start, "{")
            self.statements((part,), scope, ends_kernel and statement.kind == "if")
            self.put_after(part.span.stop - 1, "}")
        return None

    def is_uniform_step(self, span: range, scope: Scope) -> bool:
        """Whether it only gives a uniform variable a uniform value."""
        words = self.syntax.words(span)
        steps = len(words) == 2 and ("++" in words or "--" in words)
        target = scope.get(words[words[0] in ("++", "--") and steps]) if words else None
        if target is None or not target.guarded:
            return False
        value = range(span.start + 2, span.stop)
        is_assignment = len(words) > 2 and words[1] in ASSIGNMENTS and len(self.syntax.split(span)) == 1
        return steps or (is_assignment and variation_of(self.syntax, value, scope) == Variation.UNIFORM)

    def variation(self, declarator: Declarator, scope: Scope) -> Variation:
        if not declarator.is_scalar or declarator.initializer is None or declarator.origin in self.varying:
            return Variation.FREE
        return variation_of(self.syntax, declarator.initializer, scope)

    def is_uniform(self, declarator: Declarator, scope: Scope) -> bool:
        return self.variation(declarator, scope) == Variation.UNIFORM

    def simple(self, span: range, scope: Scope, rest: range) -> bool:
        """Deals with a declaration or a uniform step. False leaves the statement to a loop, as it is."""
        inner = range(span.start, span.stop - 1)
        words = [self.texts[index] for index in self.syntax.walk(inner)]
        if not _ONCE_PER_BLOCK.isdisjoint(words) or self.is_uniform_step(inner, scope):
            self.close_region()
            self.declare_for_block(inner, words, scope)
            return True
        found = declarators(self.syntax, inner)
        if found is None or (not self.has_barrier(rest) and self.variation(found[0], scope) == Variation.FREE):
            return False
        self.erase(span)
        later = range(span.stop, rest.stop)
        for index, declarator in zip(span, found, strict=False):
            self.variable(declarator, index, scope, later)
        if self.region:
            self.region.last = span.stop - 1
        return True

    def declare_for_block(self, span: range, words: list[str], scope: Scope) -> None:
        if any(scope[name].binding for name in self.syntax.names(span) if name in scope):
            raise Unsuitable  # outside the loops, that name means something else or nothing
        if words[0] == "using" and "=" in words:
            return self.declare(scope, words[1], Name(Variation.UNIFORM))
        if _ONCE_PER_BLOCK.isdisjoint(words) or words[0] in ("static_assert", "namespace"):
            return None
        if words[0] == "using":
            raise Unsuitable  # names could change their meaning
        for number, piece in enumerate(self.syntax.split(span)):
            name = self.syntax.declared_name(piece, typed=number > 0)
            if name is None:
                raise Unsuitable
            # An array's name is its address, but a shared scalar's is a read of memory.
            is_fixed = "constexpr" in words or "typedef" in words or self.texts[name + 1] == "["
            self.declare(scope, self.texts[name], Name(Variation.UNIFORM if is_fixed else Variation.FREE))
        return None

    def variable(self, declarator: Declarator, index: int, scope: Scope, later: range) -> None:
        """`index` is a token of the erased declaration, for this declarator's code to take the place of."""
        name, variation = declarator.name, self.variation(declarator, scope)
        mentions = frozenset(self.texts[i] for i in declarator.initializer or () if self.texts[i - 1] != ".")
        changes = may_change(self.outline, later, name)
        is_steady = not changes and not any(scope[other].changes for other in mentions if other in scope)
        check = f"static_assert(::__kk::is_scalar<decltype({name})>);"
        if variation == Variation.UNIFORM:
            self.close_region()
            self.changes.instead[index] = declarator.text + check
            self.declare(
                scope, name, Name(variation, changes, guarded=not declarator.is_const, origin=declarator.origin)
            )
        elif variation == Variation.POSITIONAL and is_steady:
            binding = declarator.const_text + check
            self.declare(scope, name, Name(variation, binding=binding, mentions=mentions, origin=declarator.origin))
            if self.region:
                self.changes.instead[index] = "{" + declarator.const_text
                self.region.braces += 1
                self.region.last = index
        else:
            self.private(declarator, index, scope)

    def private(self, declarator: Declarator, index: int, scope: Scope) -> None:
        name, array = declarator.name, self.new_array()
        region = self.open_region(declarator.initializer or range(index, index + 1), scope)
        region.first, region.last = min(region.first, index), index
        # Only the compiler knows the type, and only inside a loop; this function is never called.
        probe = self.function(scope, f"{declarator.text} return ::__kk::TypeOf<decltype({name})>();")
        region.storage += f"auto {array}_type = {probe};"
        region.storage += self.storage(array, f"typename decltype({array}_type({{}}, 0))::type")
        binding = f"auto& {name} = {array}[__kk_rank];"
        self.changes.instead[index] = f"{{ {declarator.text} {array}.set(__kk_rank, {name}); }} {{ {binding}"
        region.braces += 1
        is_block = self.syntax.words(declarator.initializer or range(0))[-3:] == ["this_thread_block", "(", ")"]
        self.declare(scope, name, Name(Variation.FREE, binding=binding, is_block=is_block))


def cut_into_loops(outline: Outline, kernel: KernelDeclaration) -> Changes | None:
    """None for a kernel that cannot be cut, or has nowhere to be."""
    assert kernel.body is not None
    varying: set[int] = set()
    try:
        body = parse_statement(outline.syntax, kernel.body)
        if not _NEVER_CUT.isdisjoint(outline.syntax.words(body.span)) or any(
            parameter.is_pack for parameter in kernel.parameters
        ):
            return None
        while True:
            fission = _Fission(outline, kernel, varying)
            try:
                fission.run(body)
            except _NeedsArray as found:
                varying.add(found.args[0])
                continue
            return fission.changes if fission.cuts else None
    except (Unsuitable, ValueError, RecursionError):
        return None
