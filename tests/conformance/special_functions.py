"""References for the special functions that Python lacks, in decimal arithmetic with 70 digits."""

from __future__ import annotations

import decimal
import math
from decimal import Decimal
from statistics import NormalDist

PI = Decimal("3.141592653589793238462643383279502884197169399375105820974944592307816406286")


def precise(function):
    """Takes a float and gives one, and works in decimals in between."""

    def wrapper(x: float, *rest) -> float:
        if math.isnan(x):
            return x
        with decimal.localcontext(prec=70, traps=[]):
            return float(function(Decimal(x), *rest))

    return wrapper


def _scaled_erfc(x: Decimal) -> Decimal:
    if x < -28:
        return Decimal("inf")
    if x < -6:
        return 2 * (x * x).exp() - _scaled_erfc(-x)
    if x > 6:
        tail = x
        for k in range(100, 0, -1):
            tail = x + Decimal(k) / 2 / tail
        return 1 / (tail * PI.sqrt())
    total = Decimal(1)
    for k in range(200, 0, -1):
        total = 1 + total * 2 * x * x / (2 * k + 1)
    return (x * x).exp() - 2 * x * total / PI.sqrt()


def _erfc(x: Decimal) -> Decimal:
    return 2 - _erfc(-x) if x < 0 else (-x * x).exp() * _scaled_erfc(x)


def _inverse_erfc(y: Decimal) -> Decimal:
    if y > 1:
        return -_inverse_erfc(2 - y)
    if y <= 0:
        return Decimal("inf" if y == 0 else "nan")
    if y == 1:
        return Decimal(0)
    x = Decimal(-NormalDist().inv_cdf(max(float(y / 2), 5e-324)) / math.sqrt(2))
    for _ in range(6 if y < 1e-300 else 2):
        x += (_erfc(x) - y) * (x * x).exp() * PI.sqrt() / 2
    return x


erfcx = precise(_scaled_erfc)
erfcinv = precise(_inverse_erfc)
normcdf = precise(lambda x: _erfc(-x / Decimal(2).sqrt()) / 2)
normcdfinv = precise(lambda p: 0 - Decimal(2).sqrt() * _inverse_erfc(2 * p))
erfinv = precise(lambda y: y * PI.sqrt() / 2 if abs(y) < 1e-15 else _inverse_erfc(1 - y))
cbrt = precise(lambda x: (abs(x).ln() / 3).exp().copy_sign(x))
rcbrt = precise(lambda x: (-abs(x).ln() / 3).exp().copy_sign(x))


@precise
def bessel(x: Decimal, order: int, sign: int) -> Decimal:
    """I with a sign of 1; with -1, J, for which the series is good up to about 50."""
    if abs(x) > 720:
        return Decimal("inf").copy_sign(x if order % 2 else 1)
    total = Decimal(1)
    for k in range(2 * int(abs(x)) + 40, 0, -1):
        total = 1 + sign * total * x * x / (4 * k * (k + order))
    return total * (x / 2) ** order / math.factorial(order) if order else total


@precise
def sine_of_half_turns(x: Decimal, offset: float) -> Decimal:
    """sin(pi * (x + offset)). A zero is positive, but for the sine of a negative whole number."""
    if x.is_infinite():
        return Decimal("nan")
    turns = Decimal(math.fmod(x, 2)) + Decimal(offset)
    if turns == int(turns):
        return Decimal(0).copy_sign(1 if offset else x)
    total = Decimal(1)
    for k in range(100, 0, -2):
        total = 1 - total * (PI * turns) ** 2 / (k * (k + 1))
    return PI * turns * total
