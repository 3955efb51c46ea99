"""conversion_factor."""

from __future__ import annotations

import math
import sys
from functools import lru_cache

import kernelkit as kk
from kernelkit.atomistic._errors import ValidationError
from kernelkit.atomistic._unit_parser import parse
from kernelkit.atomistic._unit_table import Unit, describe


def conversion_factor(from_unit: str, to_unit: str) -> float:
    """What a value in `from_unit` is multiplied by to give it in `to_unit`; 1 if either is empty."""
    if not (isinstance(from_unit, str) and isinstance(to_unit, str)):
        name, unit = ("to_unit", to_unit) if isinstance(from_unit, str) else ("from_unit", from_unit)
        raise kk.ArgumentError(f"{name} must be text, not {type(unit).__name__}")
    return _factor(from_unit, to_unit)


# What torch.compiler.assume_constant_result does, without importing PyTorch: it cannot trace the parser.
vars(conversion_factor)["_dynamo_marked_constant"] = True


def _read(text: str) -> Unit:
    unit = parse(text)
    if unit.factor <= 0:
        raise ValidationError(f"the unit {text!r} is {unit.factor:g} in SI units, which is negative or zero")
    return unit


@lru_cache(maxsize=1024)
def _factor(from_unit: str, to_unit: str) -> float:
    if not from_unit or not to_unit:
        return 1.0
    source, target = _read(from_unit), _read(to_unit)
    if source.dimension != target.dimension:
        raise ValidationError(
            f"{from_unit!r} is {describe(source.dimension)}, "
            f"and cannot be converted to {to_unit!r}, which is {describe(target.dimension)}"
        )
    factor = source.factor / target.factor
    if not sys.float_info.min <= factor < math.inf:
        raise ValidationError(f"the factor from {from_unit!r} to {to_unit!r} is out of the range of float64")
    return factor
