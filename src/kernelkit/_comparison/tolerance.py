"""How far a result may be off. It needs no NumPy, so that decorating a function stays quick."""

from __future__ import annotations

import math
import numbers
from typing import NamedTuple

from kernelkit.errors import ArgumentError


class Tolerance(NamedTuple):
    rtol: float = 0
    atol: float = 0
    ulps: float = 0

    def __str__(self) -> str:
        return ", ".join(f"{name}={value:g}" for name, value in self._asdict().items() if value) or "no tolerance"


def read_tolerance(function: str, **given: float | None) -> Tolerance | None:
    limits = {name: value for name, value in given.items() if value is not None}
    for name, value in limits.items():
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
            raise ArgumentError(f"{function}: {name} must be a finite number, 0 or more, not {value!r}")
    return Tolerance(**limits) if limits else None
