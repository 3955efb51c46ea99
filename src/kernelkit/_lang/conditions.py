"""The integer expressions of `#if`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS, 1) for symbol in symbols.split()}
_SPELLED_OUT = {"and": "&&", "or": "||", "not": "!", "not_eq": "!=", "true": "1"}
_SPELLED_OUT |= {"bitand": "&", "bitor": "|", "xor": "^", "compl": "~"}
_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|[0-9]+)(u?l{0,2}|l{1,2}u)")
_CHARACTER = re.compile(r"""\\([0-7]{1,3})|\\x([0-9a-fA-F]+)|\\([abfnrtv\\'"?])|([ -\[\]-~\t])|.""")
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a - b * _divide(a, b),
}


class _Value(NamedTuple):
    number: int
    unsigned: bool = False


def _wrap(number: int, unsigned: bool) -> _Value:
    bias = 0 if unsigned else 1 << 63
    return _Value((number + bias) % (1 << 64) - bias, unsigned)


def _code_of(character: re.Match[str]) -> int:
    octal, hexadecimal, escaped, plain = character.groups()
    if octal or hexadecimal:
        return int(octal or hexadecimal, 8 if octal else 16)
    if not (escaped or plain):
        raise ValueError("a character whose value differs between compilers")
    return ord(plain or _ESCAPES.get(escaped, escaped))


def _character(text: str) -> _Value:
    """A `char` is signed, and up to four in one literal make an `int`."""
    prefix, _, body = text[:-1].partition("'")
    codes = list(map(_code_of, _CHARACTER.finditer(body)))
    if prefix in ("L", "u", "U") and len(codes) == 1 and codes[0] < 1 << 16:
        return _Value(codes[0], prefix != "L")
    if prefix or not 1 <= len(codes) <= 4:
        raise ValueError("a character literal whose value differs between compilers")
    padding = bytes(0 if len(codes) == 1 else 4 - len(codes))
    return _Value(int.from_bytes(padding + bytes(codes), "big", signed=True))


def _literal(text: str) -> _Value:
    if text.endswith("'"):
        return _character(text)
    if text.replace("$", "_").isidentifier():
        return _Value(0)
    if not (found := _INTEGER.fullmatch(text.replace("'", "").lower())):
        raise ValueError(f"{text} is no integer")
    digits, suffix = found.groups()
    if (number := int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)) >> 64:
        raise ValueError(f"{text} is too large")
    return _wrap(number, "u" in suffix or number >= 1 << 63)


def _combine(symbol: str, left: _Value, right: _Value, live: bool) -> _Value:
    if symbol in ("||", "&&"):
        return _Value(int((any if symbol == "||" else all)((left.number, right.number))))
    if symbol in ("<<", ">>"):
        count = min(abs(right.number), 64)
        to_left = (symbol == "<<") == (right.number >= 0)
        return _wrap(left.number << count if to_left else left.number >> count, left.unsigned)
    unsigned = left.unsigned or right.unsigned
    a, b = _wrap(left.number, unsigned).number, _wrap(right.number, unsigned).number
    if symbol in _COMPARISONS:
        return _Value(int(_COMPARISONS[symbol](a, b)))
    if symbol in "/%" and b == 0:
        if live:
            raise ValueError("division by zero")
        b = 1
    return _wrap(_ARITHMETIC[symbol](a, b), unsigned)


class _Parser:
    """`live` is false inside an operand that is not evaluated, where dividing by zero is no error."""

    def __init__(self, texts: list[str]) -> None:
        self.rest = ["", *(_SPELLED_OUT.get(text, text) for text in reversed(texts))]

    def expect(self, text: str) -> None:
        if self.rest.pop() != text:
            raise ValueError(f"expected {text!r}" if text else "a missing operator")

    def conditional(self, live: bool) -> _Value:
        condition = self.binary(1, live)
        if self.rest[-1] != "?":
            return condition
        self.rest.pop()
        yes = self.conditional(live and bool(condition.number))
        self.expect(":")
        no = self.conditional(live and not condition.number)
        return _wrap((yes if condition.number else no).number, yes.unsigned or no.unsigned)

    def binary(self, least: int, live: bool) -> _Value:
        left = self.unary(live)
        while _PRECEDENCE.get(self.rest[-1], 0) >= least:
            symbol = self.rest.pop()
            decided = symbol == ("||" if left.number else "&&")
            left = _combine(symbol, left, self.binary(_PRECEDENCE[symbol] + 1, live and not decided), live)
        return left

    def unary(self, live: bool) -> _Value:
        text = self.rest.pop()
        if not text:
            raise ValueError("a missing operand")
        if text == "(":
            value = self.conditional(live)
            self.expect(")")
            return value
        if text not in ("+", "-", "~", "!"):
            return _literal(text)
        number, unsigned = self.unary(live)
        if text == "!":
            return _Value(int(not number))
        return _wrap({"+": number, "-": -number, "~": ~number}[text], unsigned)


def evaluate(texts: list[str]) -> int:
    """The value of a condition whose macros have been expanded. Raises ValueError if it is malformed."""
    parser = _Parser(texts)
    value = parser.conditional(True)
    parser.expect("")
    return value.number
