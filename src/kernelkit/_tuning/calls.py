"""The arguments of one call, and the keys that follow from them."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernelkit._comparison.copies import locate
from kernelkit._comparison.results import map_arrays
from kernelkit._runtime import devices, dtypes, interop, scope
from kernelkit._runtime.stream import Stream
from kernelkit._runtime.view import View
from kernelkit._runtime.wrappers import Constant
from kernelkit._tuning.kernels import digest
from kernelkit._tuning.settings import Settings
from kernelkit.errors import ArgumentError

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_WIDEST_LOAD = 16


def is_array(value: object) -> bool:
    return interop.is_array(value) and not isinstance(value, np.generic)


def is_leaf(value: object) -> bool:
    return is_array(value) or not (isinstance(value, dict | list | tuple) or dataclasses.is_dataclass(type(value)))


def is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool | enum.Enum)


def leaves_of(value: object, path: str = "") -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    map_arrays(value, lambda leaf, where: found.append((where, leaf)), path, is_leaf)
    return found


def kind_if_ignored(value: object) -> str | None:
    """What stands in a key for a value of which only the kind counts."""
    if isinstance(value, bool | np.bool_ | numbers.Integral | str | enum.Enum | type | np.dtype | devices.Device):
        return None
    is_dtype = type(value).__name__.lower() == "dtype"
    if value is None or is_dtype or is_array(value) or isinstance(value, Constant | Stream) or inspect.isroutine(value):
        return None
    return "float" if isinstance(value, float | np.floating) else type(value).__name__


class Call:
    def __init__(self, name: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.name, self.args, self.kwargs = name, args, kwargs
        positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        names = [parameter.name for parameter in signature.parameters.values() if parameter.kind in positional]
        self._names = [*names, *(f"args[{index}]" for index in range(len(names), len(args)))][: len(args)]
        given = dict(zip(self._names, args, strict=True)) | kwargs
        order = {name: place for place, name in enumerate(dict.fromkeys([*names, *self._names, *sorted(kwargs)]))}
        self.leaves = [leaf for name in sorted(given, key=order.__getitem__) for leaf in leaves_of(given[name], name)]
        self.views = {path: self._view(path, leaf) for path, leaf in self.leaves if is_array(leaf)}
        on_gpus = (view._device for view in self.views.values() if not view._on_host)
        stream = scope.innermost_stream()
        self.device = next(on_gpus, stream.device if stream else devices.host())

    def _view(self, path: str, array: object) -> View:
        try:
            return interop.view_of(array)
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: {path}: {error}") from None

    def with_leaves(self, change: Callable[[Any, str], Any]) -> Arguments:
        """The arguments in new containers, with `change(leaf, path)` for each leaf."""
        args = (map_arrays(value, change, name, is_leaf) for name, value in zip(self._names, self.args, strict=True))
        return tuple(args), {name: map_arrays(value, change, name, is_leaf) for name, value in self.kwargs.items()}


class Key(NamedTuple):
    """Calls with the same `device` and `arguments` share a result. `exact` tells them apart."""

    device: str
    arguments: str
    exact: str


def _rounded_up(size: int) -> int:
    return size and (1 << (abs(size) - 1).bit_length()) * (1 if size > 0 else -1)


def _order(view: View) -> str:
    """The layout, less all that depends on sizes: the axes from the widest stride to the finest."""
    if view._layout.contiguous:
        return ""
    shape, strides, itemsize = view._layout
    axes = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
    marks = [f"{'-' * (strides[axis] < 0)}{axis}" if strides[axis] else "broadcast" for axis in axes]
    has_gaps = (
        len(view._layout.span) > math.prod(n for n, stride in zip(shape, strides, strict=True) if stride) * itemsize
    )
    return f" order({' '.join(marks)})" + " gaps" * has_gaps


def _overlaps(views: dict[str, View]) -> dict[str, dict[str, int]]:
    """For each array, how far it starts from each earlier one whose span it shares."""
    placed = [(path, *locate(view), view._layout.span) for path, view in views.items() if view._layout.nbytes]
    return {
        path: {
            other: address - start
            for other, its_space, start, reach in placed[:count]
            if its_space == space and address + span.start < start + reach.stop
            if start + reach.start < address + span.stop
        }
        for count, (path, space, address, span) in enumerate(placed)
    }


def _plain(value: Any) -> str:
    if isinstance(value, Stream):
        value = value.device
    if isinstance(value, devices.Device):
        return value.name
    if inspect.isroutine(value) or isinstance(value, type):
        return str(value.__qualname__)
    return kind_if_ignored(value) or (repr(value) if isinstance(value, str) else str(value))


def key_of(call: Call, settings: Settings) -> Key:
    def size(number: int) -> str:
        return str(_rounded_up(int(number)) if settings.buckets else int(number))

    parts, exact, overlaps = [], list[object](), _overlaps(call.views)
    for path, leaf in call.leaves:
        if view := leaf._host if isinstance(leaf, Constant) else call.views.get(path):
            shape, alignment = view._layout.shape, math.gcd(view._place.address, _WIDEST_LOAD)
            extents = ",".join("_" if settings.key else size(extent) for extent in shape)
            text = f"{dtypes.name_of(view._code)}[{extents}]{_order(view)}"
            text += f" aligned({alignment})" * (alignment < _WIDEST_LOAD and bool(view._layout.nbytes))
            text += f" on({view._device.kind})" * (view._device is not call.device and path in call.views)
            text += "".join(f" overlaps({other})" for other in overlaps.get(path, ()))
            exact.append((tuple(view._layout), overlaps.get(path), type(leaf).__module__.partition(".")[0]))
        elif is_integer(leaf):
            text = "int" if settings.key else size(leaf)
            exact.append(None if settings.key else int(leaf))
        else:
            text = _plain(leaf)
        parts.append(f"{path}: {text}")
    if settings.key:
        chosen = [leaf for _, leaf in leaves_of(settings.key(*call.args, **call.kwargs))]
        if any(map(is_array, chosen)):
            raise ArgumentError(f"{call.name}: key must give numbers, text or tuples of those, not an array")
        parts.append(f"key: ({', '.join(size(leaf) if is_integer(leaf) else str(leaf) for leaf in chosen)})")
        exact.append(list(map(str, chosen)))
    backend = call.device._backend
    return Key(f"{backend.name} ({backend.compiler.target})", "; ".join(parts), digest(parts, exact))
