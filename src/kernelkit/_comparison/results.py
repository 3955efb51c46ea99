"""Brings two results, of any library and nesting, to pairs of NumPy arrays."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import kernelkit as kk
from kernelkit._comparison.formats import Values


class Pair(NamedTuple):
    path: str
    got: Values
    want: Values
    untyped: bool  # `want` was written as Python numbers


class Mismatch(Exception):
    """Its message says how two results differ."""

    def __init__(self, path: str, message: str) -> None:
        super().__init__(f"{path}: {message}" if path else message)


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.generic | type)


def map_arrays(
    value: Any, change: Callable[[Any, str], Any], path: str, picks: Callable[[object], bool] = is_array
) -> Any:
    """`value` with `change(array, path)` in place of each array, at any depth."""
    if picks(value):
        return change(value, path)
    if isinstance(value, dict):
        changed = copy.copy(value)
        changed.update({key: map_arrays(part, change, f"{path}[{key!r}]", picks) for key, part in value.items()})
        return changed
    if isinstance(value, list | tuple):
        parts = [map_arrays(part, change, f"{path}[{index}]", picks) for index, part in enumerate(value)]
        return getattr(value, "_make", type(value))(parts)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for name in (field.name for field in dataclasses.fields(value)):
            object.__setattr__(value, name, map_arrays(getattr(value, name), change, f"{path}.{name}", picks))
    return value


def view_of(array: Any) -> kk.Array:
    if hasattr(array, "resolve_conj"):  # PyTorch keeps these pending
        array = array.detach().resolve_conj().resolve_neg()
    return kk.asarray(array)


def to_numpy(value: Any) -> Values:
    if hasattr(value, "mask") and isinstance(value, np.ndarray):
        raise kk.ArgumentError("a masked array's mask would be ignored; pass .filled(...) or .data")
    if is_array(value) and not isinstance(value, np.ndarray):
        return view_of(value).numpy()
    values = np.asarray(value)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _is_untyped(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_untyped, value))
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def _numbers_as_written(numbers: Any, path: str) -> Values:
    try:
        values = np.asarray(numbers)
    except ValueError:
        raise Mismatch(path, "got an array, want rows of different lengths") from None
    # NumPy makes floats of integers if only some need all 64 bits.
    if values.dtype.kind == "f" and values.size:
        items = np.asarray(numbers, object)
        if all(isinstance(item, int) and item >= 0 for item in items.flat):
            return items.astype(np.uint64)
    return values


def _parts(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return {f"[{key!r}]": part for key, part in value.items()}
    if isinstance(value, list | tuple):
        return {f"[{index}]": part for index, part in enumerate(value)}
    if dataclasses.is_dataclass(value) and not is_array(value):
        return {f".{field.name}": getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _outline(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"the keys {list(value)}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else "an array" if is_array(value) else f"a {type(value).__name__}"


def pairs(got: Any, want: Any, path: str = "") -> Iterator[Pair]:
    """Raises a Mismatch where the nesting or the shapes differ."""
    if got is None and want is None:
        return
    got_parts, want_parts = _parts(got), _parts(want)
    if got_parts is not None and want_parts is not None and got_parts.keys() == want_parts.keys():
        for key, part in got_parts.items():
            yield from pairs(part, want_parts[key], path + key)
        return
    untyped = _is_untyped(want)
    if got is None or want is None or got_parts is not None or (want_parts is not None and not untyped):
        raise Mismatch(path, f"got {_outline(got)}, want {_outline(want)}")
    got_values = to_numpy(got)
    want_values = _numbers_as_written(want, path) if untyped else to_numpy(want)
    if untyped and not want_values.ndim:
        want_values = np.broadcast_to(want_values, got_values.shape)
    if got_values.shape != want_values.shape:
        raise Mismatch(path, f"got shape {got_values.shape}, want {want_values.shape}")
    if got_values.dtype.names != want_values.dtype.names:
        raise Mismatch(path, f"got dtype {got_values.dtype}, want {want_values.dtype}")
    if got_values.dtype.names is None:
        yield Pair(path, got_values, want_values, untyped)
    for name in got_values.dtype.names or ():
        yield from pairs(got_values[name], want_values[name], f"{path}[{name!r}]")
