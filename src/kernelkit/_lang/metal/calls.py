"""Which calls lead to a SIMD function, and so have to know the active lanes.

A function that is only ever called by name gets them as a first argument. Any other (an operator, a lambda, a
template argument) inherits them: its caller publishes them before every call whose target is not evident.
"""

from __future__ import annotations

from collections.abc import Iterable

from kernelkit._lang.metal.declarations import Declaration
from kernelkit._lang.metal.kernels import template_parameters
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.vocabulary import SPACES, standard_names
from kernelkit._lang.tokens import KEYWORDS, is_name

_SIMD_HEADERS = {"metal/simd.h", "metal/quad.h"}
_BEFORE_A_VALUE = ("return", "else", "do", "template", "case", "and", "or", "not")
_FUNCTIONS_WITHOUT_LANES = {"simd_vote", "quad_vote"}


def simd_functions(words: Iterable[str]) -> set[str]:
    names = standard_names()
    found = {word for word in words if not _SIMD_HEADERS.isdisjoint(names.get(word, ()))}
    return found - _FUNCTIONS_WITHOUT_LANES


class Calls:
    def __init__(self, part: Part, functions: list[Declaration], kernels: list[Declaration]) -> None:
        self._part, self._stream, texts = part, part.stream, part.stream.texts
        self._named: dict[str, list[Declaration]] = {}
        self._called_by: dict[str, list[Declaration]] = {}
        for function in functions:
            self._named.setdefault(texts[function.name or 0], []).append(function)
            inside = range(function.parameters or 0, function.span.stop) if function.body else range(0)
            for name in {texts[index] for index in inside if texts[index + 1] in ("(", "<")}:
                self._called_by.setdefault(name, []).append(function)
        self.declared_at = {function.name for function in part.functions}
        self.types = {name for each in part.everything if each.kind in ("type", "alias") for name in each.names}
        self.types |= {texts[index + 1] for index in part.places(["using"]) if texts[index + 2] == "="}
        templates = [each for owner in part.everything for each in template_parameters(part.stream, owner)]
        self.template_parameters = {each.name for each in templates}
        self.types |= {each.name for each in templates if each.is_type}
        built_in = simd_functions(part.words)
        self.users = self.reaching(built_in)
        self.lambdas = {index: body for index in part.places("[") if (body := self._lambda_body(index))}
        self.is_everywhere = self.inherits = False
        self.explicit = built_in | self._called_by_name(kernels)
        lambda_words = {word for body in self.lambdas.values() for word in part.stream.words(part.stream.inside(body))}
        others = self._names(self.users - set(kernels)) - self.explicit
        self.inherits = bool(others or lambda_words & self.explicit)
        if self.inherits:
            self._add_possible_callers(functions, built_in)
            self.explicit = built_in | self._called_by_name(kernels)
        self.implicit = self._names(self.users - set(kernels)) - self.explicit

    def _names(self, functions: Iterable[Declaration]) -> set[str]:
        return {self._stream.texts[each.name or 0] for each in functions}

    def reaching(self, names: Iterable[str]) -> set[Declaration]:
        """The functions that call these names, or such a function."""
        found, pending = set[Declaration](), list(names)
        while pending:
            fresh = [each for each in self._called_by.get(pending.pop(), ()) if each not in found]
            found.update(fresh)
            pending += self._names(fresh)
        return found

    def _is_constexpr(self, function: Declaration) -> bool:
        return "constexpr" in self._stream.words(range(function.start, function.name or 0))

    def _add_possible_callers(self, functions: list[Declaration], built_in: set[str]) -> None:
        """Any call may be of an inheriting function; and any expression, if that is an operator or a constructor."""
        texts, known = self._stream.texts, -1
        while known < (known := len(self.users)):
            for function in self.users:
                name = function.name or 0
                is_operator = texts[name] == "operator" and texts[name + 1] != "("
                self.is_everywhere |= is_operator or texts[name] in self.types
            for function in functions:
                body = self._stream.inside(function.body) if function.body else range(0)
                if not self._is_constexpr(function) and any(map(self._has_unknown_target, body)):
                    self.users.add(function)
            self.users |= self.reaching(built_in | self._names(self.users))

    def _called_by_name(self, kernels: list[Declaration]) -> set[str]:
        texts = self._stream.texts
        names = self._names(self.users - set(kernels)) - self._part.outside_words - self.types - {"operator"}
        names -= {*standard_names(), *self._names(kernels)}
        names -= self._names(each for name in names for each in self._named[name] if self._is_constant(each))
        others = [i for i in self._part.places(names) if i not in self.declared_at and not self.arguments_of(i)]
        # A mention that is no call takes the function's address, unless a variable has that name too. A wrong
        # guess about that fails to compile.
        variables = [index for index in others if self._follows_type(index)]
        names -= {texts[index] for index in others} - {texts[index] for index in variables}
        return names - {texts[index] for index in variables if self._is_called_later(index)}

    def _follows_type(self, index: int) -> bool:
        previous = self._stream.texts[index - 1]
        is_word = previous.isidentifier() and previous not in _BEFORE_A_VALUE
        return is_word or self._stream.list_opening(index - 1) is not None

    def _is_called_later(self, variable: int) -> bool:
        """Whether it is a function object, which hides the function."""
        stream, texts = self._stream, self._stream.texts
        scope = stream.enclosing(variable)
        if texts[scope] == "(":
            scope = stream.before(range(stream.closing(scope) + 1, len(stream.tokens)), "{", ";", "}").stop
        rest = range(variable + 1, stream.closing(scope) if scope >= 0 else 0)
        return any(
            texts[i] == texts[variable] and texts[i - 1] not in (".", "::") and self.arguments_of(i) for i in rest
        )

    def _is_constant(self, function: Declaration) -> bool:
        return self._is_constexpr(function) and function not in self.users

    def arguments_of(self, index: int) -> int | None:
        """The parenthesis of the call that a name starts; None if it starts none."""
        texts = self._stream.texts
        opening = self._stream.closing(index + 1) + 1 if texts[index + 1] == "<" else index + 1
        return opening if texts[opening] == "(" and not self._follows_type(index) else None

    def _lambda_body(self, index: int) -> int | None:
        stream, texts = self._stream, self._stream.texts
        if is_name(texts[index - 1]) or texts[index - 1] in (")", "]", "operator", "auto", "&"):
            return None
        rest = range(stream.closing(index) + 1, len(stream.tokens))
        end = stream.before(rest, "{", ";", ",", ")", "=", "}").stop
        return end if texts[rest.start] in ("(", "{", "mutable") and texts[end] == "{" else None

    def _is_type(self, word: str) -> bool:
        return word in KEYWORDS or word in self.types or word in SPACES or word in standard_names() or word == "metal"

    def _has_unknown_target(self, index: int) -> bool:
        stream, text = self._stream, self._stream.texts[index]
        if self.is_everywhere:
            return is_name(text)
        if stream.texts[index + 1] == "(" and text in (")", "]", "}"):
            opening = stream.enclosing(index)
            inner = stream.words(range(opening + 1, index))
            is_cast = text == ")" and bool(inner) and all(self._is_type(w) or not is_name(w) for w in inner)
            return not (is_cast or index in self.lambdas or stream.texts[opening - 1] in ("if", "for", "while"))
        return is_name(text) and text not in self._named and not self._is_type(text) and bool(self.arguments_of(index))

    def passes_lanes(self, index: int) -> bool:
        is_call = self._stream.texts[index] in self.explicit and index not in self.declared_at
        return is_call and self.arguments_of(index) is not None

    def publishes_lanes(self, index: int) -> bool:
        if not self.inherits:
            return False
        is_call = self._stream.texts[index] in self.implicit and self.arguments_of(index) is not None
        return is_call or self._has_unknown_target(index)
