"""Lowers struct, vector and array arguments to the flat numbers and pointers that the native launcher packs."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelkit import _native
from kernelkit._lang import types
from kernelkit._runtime import dtypes
from kernelkit._runtime.wrappers import Pointer
from kernelkit.errors import ArgumentError

_CTYPES_RECORDS = (ctypes.Structure, ctypes.Union)


class Leaf(NamedTuple):
    path: str  # such as "params.inner.weights[2]"
    type: types.Type
    position: int  # in the parameter bytes


class FieldError(ArgumentError):
    def __init__(self, type_: types.Type, problem: str) -> None:
        super().__init__(problem)
        self.type = type_
        self.path = ""  # grows as the error passes outwards


def leaves_of(type_: types.Type, path: str, position: int) -> Iterator[Leaf]:
    if isinstance(type_, types.Struct):
        for field in type_.fields:
            yield from leaves_of(field.type, f"{path}.{field.name}", position + field.offset)
    elif isinstance(type_, types.FixedArray):
        for index in range(type_.count):
            yield from leaves_of(type_.element, f"{path}[{index}]", position + index * type_.element.size)
    else:
        yield Leaf(path, type_, position)


def nesting_of(type_: types.Type) -> object:
    """As native/nesting.h takes it."""
    if isinstance(type_, types.Struct):
        return {field.name: nesting_of(field.type) for field in type_.fields}
    return [nesting_of(type_.element)] * type_.count if isinstance(type_, types.FixedArray) else None


def is_raw(type_: types.Type) -> bool:
    """Whether a leaf is given to the launcher as bytes."""
    return type(type_) is types.Opaque or (isinstance(type_, types.Scalar) and "float8" in type_.element)


def _ctypes_field(record: Any, name: str, kind: Any) -> object:
    """ctypes turns pointers into numbers and character arrays into text; this undoes that."""
    is_pointer = kind in (ctypes.c_void_p, ctypes.c_char_p) or issubclass(kind, ctypes._Pointer)
    if is_pointer:
        return Pointer(ctypes.c_void_p.from_buffer(record, getattr(type(record), name).offset).value or 0)
    if issubclass(kind, ctypes.Array) and kind._type_ is ctypes.c_char:
        return (ctypes.c_byte * kind._length_).from_buffer(record, getattr(type(record), name).offset)
    return getattr(record, name)


def _by_name(value: Any) -> Mapping[Any, object] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if isinstance(value, np.void | np.ndarray) and value.dtype.names and not value.ndim:
        return {name: value[name][()] for name in value.dtype.names}
    if isinstance(value, ctypes.Structure):
        declared = [field for kind in type(value).__mro__ for field in vars(kind).get("_fields_", ())]
        return {name: _ctypes_field(value, name, kind) for name, kind, *_ in declared}
    return None


def _is_sequence(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence | ctypes.Array) and not isinstance(value, str)


def _fields(type_: types.Struct, value: Any) -> Sequence[object]:
    names = [field.name for field in type_.fields]
    if type_.is_vector and len(names) == 2 and isinstance(value, complex | np.complexfloating):
        return value.real, value.imag
    if names == ["real", "imag"] and type_.is_vector and isinstance(value, int | float | np.number):
        return value, 0
    given = None if type(value) is tuple else _by_name(value)
    if given is None:
        if not _is_sequence(value) or isinstance(value, bytes | bytearray):
            kinds = "a dict, dataclass, tuple, NumPy record or ctypes structure"
            wanted = f"{kinds} with {', '.join(names)}" if names else "(), since it has no fields"
            raise FieldError(type_, f"expected {wanted}, got {type(value).__name__}")
        if len(value) != len(names):
            raise FieldError(type_, f"expected {len(names)} values ({', '.join(names)}), got {len(value)}")
        return value  # type: ignore[no-any-return]
    if len(given) != len(names) or not all(name in given for name in names):
        problems = [f"the field {name!r} is missing" for name in names if name not in given]
        problems += [f"there is no field {name!r}" for name in given if name not in names]
        raise FieldError(type_, f"{', and '.join(problems)}; the fields are {', '.join(names)}")
    return [given[name] for name in names]


def _raw(type_: types.Type, value: Any) -> bytes:
    if isinstance(type_, types.Scalar):
        if not isinstance(value, int | float | np.generic) or isinstance(value, np.complexfloating | np.flexible):
            raise FieldError(type_, f"expected a number, got {type(value).__name__}")
        if isinstance(value, int) and abs(value) > 1 << 64:
            raise FieldError(type_, "the integer is out of range")
        narrow = dtypes.numpy_dtype(dtypes.code_of(type_.element)).type(float(value))
        if np.isfinite(float(value)) and not np.isfinite(narrow):
            raise FieldError(type_, f"{value} is out of range")
        return bytes(narrow.tobytes())
    data = (
        value.tobytes() if isinstance(value, np.void) else bytes(value) if isinstance(value, _CTYPES_RECORDS) else b""
    )
    if len(data) == type_.size:
        return data
    raise FieldError(
        type_,
        "it has a union, bit-fields or members out of reach, and so takes only a ctypes structure or NumPy record "
        f"of its {type_.size} bytes",
    )


def _tensor_map(type_: types.Type, value: Any) -> object:
    """A map that the user has encoded goes as bytes."""
    if isinstance(value, _native.TensorMap):
        return value
    if isinstance(value, (np.void, *_CTYPES_RECORDS)):
        return _raw(type_, value)
    raise FieldError(type_, f"expected a kk.tensor_map(x, box), got {type(value).__name__}")


def flatten(type_: types.Type, value: Any, flat: list[object]) -> None:
    """Appends one value for each of the type's leaves."""
    if isinstance(type_, types.Struct):
        for field, item in zip(type_.fields, _fields(type_, value), strict=True):
            try:
                flatten(field.type, item, flat)
            except FieldError as error:
                error.path = f".{field.name}{error.path}"
                raise
    elif isinstance(type_, types.FixedArray):
        if not _is_sequence(value) or len(value) != type_.count:
            got = len(value) if _is_sequence(value) else type(value).__name__
            raise FieldError(type_, f"expected a sequence of {type_.count} values, got {got}")
        for index, item in enumerate(value):
            try:
                flatten(type_.element, item, flat)
            except FieldError as error:
                error.path = f"[{index}]{error.path}"
                raise
    elif isinstance(type_, types.TensorMap):
        flat.append(_tensor_map(type_, value))
    else:
        flat.append(_raw(type_, value) if is_raw(type_) else value)


def nested_values(value: Any, depth: int = 32) -> Iterator[object]:
    """Everything in an argument that is no container, in no particular order. The depth ends cycles."""
    if type(value) in (int, float) or not depth:
        return
    items = None if isinstance(value, np.void | np.ndarray) else _by_name(value)
    if items is None and not isinstance(value, tuple | list):
        yield value
    else:
        for item in value if items is None else items.values():
            if item is not value:
                yield from nested_values(item, depth - 1)
