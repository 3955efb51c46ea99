"""Copies of functions that see other values for some global names.

A layer finds its kernels among the globals of its module, which every model of its class shares. A copy of its forward
with globals of its own changes one model alone, and needs no swapping at run time, which threads would trip over.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import CellType, FunctionType
from typing import Any


def rebound(function: Any, values: Mapping[str, object]) -> Callable[..., Any] | None:
    """The copy, inside copies of its decorators. None unless the function uses every one of the names."""
    if not isinstance(function, FunctionType):
        return None
    names, cells = function.__globals__, function.__closure__ or ()
    if wrapped := getattr(function, "__wrapped__", None):
        inner = rebound(wrapped, values)
        if inner is None or not any(_holds(cell, wrapped) for cell in cells):
            return None
        cells = tuple(CellType(inner) if _holds(cell, wrapped) else cell for cell in cells)
    elif all(name in function.__code__.co_names and name in names for name in values):
        names = {**names, **values}
    else:
        return None
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _holds(cell: CellType, value: object) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:  # an empty cell
        return False
