"""Reads a unit expression.

product := power (("*" | "/") power)*
power   := atom ("^" atom | superscript)*
atom    := name | number | "(" product ")"
"""

from __future__ import annotations

import difflib
import math
import re
import sys
import unicodedata
from typing import NamedTuple, NoReturn

from kernelkit.atomistic._errors import ValidationError
from kernelkit.atomistic._unit_table import NUMBER, PREFIXED, PREFIXES, UNITS, Unit, describe

_LONGEST, _DEEPEST = 1000, 100
_WHOLE_WITHIN = 1e-10
_HIGHEST_POWER = 100_000  # of a dimension; past it, float64 cannot tell that closely whether one is whole

_RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_LOWERED = str.maketrans(_RAISED_DIGITS + "⁺⁻", "0123456789+-")
_TOKEN = re.compile(
    rf"""(?P<number>(?:[+-]\s*)?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
       | (?P<superscript>[⁺⁻]?[{_RAISED_DIGITS}]+)
       | (?P<name>(?:[^\W\d{_RAISED_DIGITS}]|\N{{COMBINING RING ABOVE}})+)
       | (?P<symbol>\S)""",
    re.VERBOSE,
)


def _folded(name: str) -> str:
    """Unicode has several Å and µ."""
    return unicodedata.normalize("NFKC", name).lower()


_SPELLINGS = {_folded(name): name for name in UNITS}


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse(text: str) -> Unit:
    if len(text) > _LONGEST:
        raise ValidationError(f"a unit may have {_LONGEST} characters, and {text[:20] + '...'!r} has {len(text)}")
    return _Parser(text).whole()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        tokens = [_Token(str(match.lastgroup), match[0], match.start()) for match in _TOKEN.finditer(text)]
        self._unread = [_Token("end", "", len(text)), *reversed(tokens)]

    def whole(self) -> Unit:
        unit = self._product(0)
        if (token := self._unread.pop()).kind != "end":
            self._fail(token, "this bracket closes nothing")
        return unit

    def _fail(self, token: _Token, problem: str) -> NoReturn:
        raise ValidationError(f"the unit {self._text!r}, at position {token.position}: {problem}")

    def _product(self, depth: int) -> Unit:
        unit = self._power(depth)
        while self._unread[-1].text in ("*", "/"):
            operator, other = self._unread.pop(), self._power(depth)
            sign = 1 if operator.text == "*" else -1
            if sign < 0 and not other.factor:
                self._fail(operator, "division by zero")
            factor = unit.factor * other.factor if sign > 0 else unit.factor / other.factor
            dimension = tuple(a + sign * b for a, b in zip(unit.dimension, other.dimension, strict=True))
            unit = self._in_range(operator, Unit(factor, dimension), is_zero=not (unit.factor and other.factor))
        following = self._unread[-1]
        if following.kind != "end" and following.text != ")":
            self._fail(following, f"expected '*', '/' or '^' before {following.text!r}")
        return unit

    def _power(self, depth: int) -> Unit:
        unit = self._atom(depth)
        while self._unread[-1].text == "^" or self._unread[-1].kind == "superscript":
            operator = self._unread.pop()
            if operator.text == "^":
                exponent = self._atom(depth)
            else:
                exponent = self._number(operator, operator.text.translate(_LOWERED))
            if exponent.dimension != NUMBER:
                self._fail(operator, f"an exponent must be a pure number, not {describe(exponent.dimension)}")
            unit = self._raised(operator, unit, exponent.factor)
        return unit

    def _raised(self, operator: _Token, unit: Unit, exponent: float) -> Unit:
        try:
            factor = math.pow(unit.factor, exponent)
            powers = [power * exponent for power in unit.dimension]
            dimension = tuple(map(round, powers))
        except (OverflowError, ValueError):
            self._fail(operator, f"the power {exponent:g} has no finite value")
        if max(map(abs, dimension)) > _HIGHEST_POWER:
            self._fail(operator, f"the power of a dimension may be {_HIGHEST_POWER:,} at most")
        if any(abs(power - whole) > _WHOLE_WITHIN for power, whole in zip(powers, dimension, strict=True)):
            self._fail(operator, f"the power {exponent:g} of {describe(unit.dimension)} is not a whole dimension")
        return self._in_range(operator, Unit(factor, dimension), is_zero=not unit.factor)

    def _atom(self, depth: int) -> Unit:
        token = self._unread.pop()
        if token.kind == "name":
            return self._named(token)
        if token.kind == "number":
            return self._number(token, "".join(token.text.split()))
        if token.text != "(":
            self._fail(token, f"expected a name, a number or '(', got {repr(token.text) if token.text else 'the end'}")
        if depth == _DEEPEST:
            self._fail(token, f"brackets may be {_DEEPEST} deep")
        unit = self._product(depth + 1)
        if self._unread.pop().text != ")":
            self._fail(token, "this bracket is never closed")
        return unit

    def _number(self, token: _Token, digits: str) -> Unit:
        is_zero = not digits.lower().partition("e")[0].strip("+-.0")
        return self._in_range(token, Unit(float(digits), NUMBER), is_zero)

    def _in_range(self, token: _Token, unit: Unit, is_zero: bool) -> Unit:
        """Of every step, since a later one could scale up a value that has lost its digits."""
        if not math.isfinite(unit.factor):
            self._fail(token, "the value is not finite")
        if abs(unit.factor) < sys.float_info.min and not is_zero:
            self._fail(token, "the value is too small for float64, in SI units")
        return unit

    def _named(self, token: _Token) -> Unit:
        folded, prefix = _folded(token.text), unicodedata.normalize("NFKC", token.text)[0]
        name = _SPELLINGS.get(folded)
        if name is None:
            (nearest,) = difflib.get_close_matches(folded, _SPELLINGS, n=1, cutoff=0)
            self._fail(token, f"unknown name {token.text!r}; the nearest is {_SPELLINGS[nearest]!r}")
        if name in PREFIXED and prefix in PREFIXES and prefix != name[0]:
            self._fail(
                token,
                f"{token.text!r} has the prefix {PREFIXES[prefix]}, but the known unit is {name!r}, "
                f"with {PREFIXES[name[0]]}; write that, or a number times a known unit",
            )
        return UNITS[name]
