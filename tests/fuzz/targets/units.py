"""Unit expressions, against arithmetic that neither overflows nor underflows."""

import decimal
import re
import unicodedata
from decimal import Decimal
from functools import cache

from kernelkit.atomistic import ValidationError, conversion_factor
from kernelkit.atomistic._unit_parser import parse
from kernelkit.atomistic._unit_table import UNITS
from targets import texts

_WIDE = decimal.Context(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
_ROUNDING = Decimal(2) ** -52
_WORD = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|[^\W\d]+|\S")
_KNOWN = {unicodedata.normalize("NFKC", name).lower(): unit for name, unit in UNITS.items()}


def seeds():
    examples = "eV/Å³ kJ/mol (eV*u)^(1/2) 1e-3*s⁻¹ m^2^3 hbar^4/(m_e*Bohr^2)^2 u^11/g^10 .5*µm/(fs/(2*K)) mol^-9*1e300"
    return [text.encode() for text in examples.split()]


@cache
def _vocabulary():
    return texts.pieces_of(*seeds(), "*".join(UNITS).encode(), b"^0^12^-1^0.5*1e308/1e-308 *MeV")


def mutate(data, generator):
    return texts.mangled(data, generator, _vocabulary())


def _atom(words):
    """A value, its dimension, and how far float64 may stray from the value, relatively."""
    word = words.pop()
    if word == "(":
        return _product(words)
    if word in _KNOWN:
        return Decimal(_KNOWN[word].factor), list(map(Decimal, _KNOWN[word].dimension)), 0
    return Decimal(word), [0] * 5, _ROUNDING


def _power(words):
    value, dimension, error = _atom(words)
    while words[-1] == "^":
        words.pop()
        exponent, _, doubt = _atom(words)
        error = abs(exponent) * (error + (abs(abs(value).ln()) * doubt if value else 0)) + _ROUNDING
        # float64 may round an exponent to a whole number, which a negative base needs.
        exponent = exponent.to_integral_value() if value < 0 else exponent
        value, dimension = (
            value**exponent if exponent else Decimal(1),
            [(each * exponent).to_integral_value() for each in dimension],
        )
    return value, dimension, error


def _product(words):
    value, dimension, error = _power(words)
    while (operator := words.pop()) != ")":
        other, powers, doubt = _power(words)
        value, sign = (value * other, 1) if operator == "*" else (value / other, -1)
        dimension, error = [a + sign * b for a, b in zip(dimension, powers, strict=True)], error + doubt + _ROUNDING
    return value, dimension, error


def check(data, folder):
    text = data.decode(errors="surrogateescape")
    try:
        assert conversion_factor(text, text) == 1
    except ValidationError as error:
        assert str(error).encode() and (len(text) > 1000 or repr(text) in str(error))
        return False
    if text:
        plain = "".join(re.sub("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^(\g<0>)", text).split())
        words = _WORD.findall(unicodedata.normalize("NFKC", plain).replace("\N{MINUS SIGN}", "-").lower())
        with decimal.localcontext(_WIDE):
            value, dimension, error = _product([")", *reversed(words)])
            got = parse(text)
            assert list(got.dimension) == dimension
            assert abs((Decimal(got.factor) / value).ln()) <= error + _ROUNDING
    return True
