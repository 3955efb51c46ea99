"""Which arrays a pointer takes, and how a variable's type looks as an array."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelkit._lang import types
from kernelkit._runtime import dtypes

_COMPLEX = {"float32": "complex64", "float64": "complex128"}
_Leaf = tuple[int, str, str]  # offset, element type, path


def _innermost(type_: types.Type) -> types.Type:
    return _innermost(type_.element) if isinstance(type_, types.FixedArray) else type_


def takes_any_dtype(pointee: types.Type) -> bool:
    is_bytes = _innermost(pointee).name in ("char", "unsigned char", "std::byte", "cuda::std::byte")
    return is_bytes or type(pointee) is types.Type


def element_names(pointee: types.Type) -> tuple[str, ...]:
    """The plain dtypes that an array of `pointee` may have."""
    inner = _innermost(pointee)
    if isinstance(inner, types.Scalar):
        return (inner.element,)
    if isinstance(inner, types.Pointer):
        return "uint64", "int64"
    if not (isinstance(inner, types.Struct) and inner.is_vector):
        return ()
    (part,) = element_names(inner.fields[0].type)
    if len(inner.fields) != 2 or part not in _COMPLEX:
        return (part,)
    return (_COMPLEX[part],) if inner.fields[0].name == "real" else (part, _COMPLEX[part])


def _leaves_of_type(type_: types.Type, offset: int, path: str) -> Iterator[_Leaf]:
    if isinstance(type_, types.FixedArray):
        for index in range(type_.count):
            yield from _leaves_of_type(type_.element, offset + index * type_.element.size, path)
    elif isinstance(type_, types.Struct):
        for field in type_.fields:
            yield from _leaves_of_type(field.type, offset + field.offset, f"{path}.{field.name}")
    elif isinstance(type_, types.Scalar):
        yield offset, type_.element, path
    else:
        yield offset, "address" if isinstance(type_, types.Pointer) else f"void{8 * type_.size}", path


def _fourth_components(type_: types.Type, offset: int) -> Iterator[int]:
    """The offsets of the room that Metal's vectors of three leave unused, which a dtype may or may not fill."""
    if isinstance(type_, types.FixedArray) and not isinstance(_innermost(type_), types.Scalar):
        for index in range(type_.count):
            yield from _fourth_components(type_.element, offset + index * type_.element.size)
    elif isinstance(type_, types.Struct) and type_.is_padded_vector:
        yield offset + type_.size * 3 // 4
    elif isinstance(type_, types.Struct):
        for field in type_.fields:
            yield from _fourth_components(field.type, offset + field.offset)


def _leaves_of_dtype(dtype: np.dtype[Any], offset: int, path: str) -> Iterator[_Leaf]:
    if dtype.subdtype:
        for position in range(0, dtype.itemsize, dtype.base.itemsize):
            yield from _leaves_of_dtype(dtype.base, offset + position, path)
    elif dtype.fields:
        for name in dtype.names or ():
            inner, position, *_ = dtype.fields[name]
            yield from _leaves_of_dtype(inner, offset + position, f"{path}.{name}")
    elif dtype.kind == "c":
        yield from _leaves_of_dtype(np.dtype((f"{dtype.byteorder}f{dtype.itemsize // 2}", 2)), offset, path)
    elif dtype.kind == "S":
        yield from ((offset + position, "int8", path) for position in range(dtype.itemsize))
    else:
        yield offset, dtype.name if dtype.isnative else dtype.str, path


def _same_layout(type_: types.Type, dtype: np.dtype[Any]) -> bool:
    if dtype.itemsize != type_.size or dtype.hasobject:
        return False
    if isinstance(type_, types.Opaque):
        return True
    wanted = list(_leaves_of_type(type_, 0, ""))
    # Unnamed bytes are padding that the user has spelled out.
    places = {offset for offset, _, _ in wanted}
    given = sorted(leaf for leaf in _leaves_of_dtype(dtype, 0, "") if "void" not in leaf[1] or leaf[0] in places)
    spare = set(_fourth_components(type_, 0))
    given = [leaf for leaf in given if leaf[0] not in spare]
    if len(given) != len(wanted):
        return False
    # Names may differ, but one that both sides use must be in the same place.
    shared_names = {path for _, _, path in wanted} & {path for _, _, path in given}
    return all(
        offset == their_offset
        and (element == theirs or (element == "address" and theirs in ("uint64", "int64")))
        and (path == their_path or shared_names.isdisjoint((path, their_path)))
        for (offset, element, path), (their_offset, theirs, their_path) in zip(wanted, given, strict=True)
    )


def _is_own_complex(pointee: types.Type, dtype: str) -> bool:
    """Metal has no complex type, so each project defines one."""
    inner = _innermost(pointee)
    if dtype not in _COMPLEX.values() or inner.size != dtypes.size_of(dtypes.code_of(dtype)):
        return False
    parts = [(path, _COMPLEX.get(element)) for _, element, path in _leaves_of_type(inner, 0, "")]
    return parts == [(".real", dtype), (".imag", dtype)]


def accepts(pointee: types.Type, code: int) -> bool:
    if not dtypes.is_numpy_only(code):
        name = dtypes.name_of(code)
        return takes_any_dtype(pointee) or name in element_names(pointee) or _is_own_complex(pointee, name)
    dtype, inner = dtypes.numpy_dtype(code), _innermost(pointee)
    if takes_any_dtype(pointee):
        return not dtype.hasobject
    return isinstance(inner, types.Struct | types.Opaque) and dtype.kind == "V" and _same_layout(inner, dtype)


def as_dtype(type_: types.Type) -> np.dtype[Any]:
    """Arrays and vectors become axes, structs fields, pointers uint64, and anything else bytes."""
    if isinstance(type_, types.FixedArray):
        inner = as_dtype(type_.element)
        return np.dtype((inner.base, (type_.count, *inner.shape)))
    if names := element_names(type_):
        element = dtypes.numpy_dtype(dtypes.code_of(names[0]))
        is_vector = isinstance(type_, types.Struct) and element.kind != "c"
        return np.dtype((element, (type_.size // element.itemsize,))) if is_vector else element
    if not isinstance(type_, types.Struct):
        return np.dtype(f"V{type_.size}")
    return np.dtype(
        {
            "names": [field.name for field in type_.fields],
            "formats": [as_dtype(field.type) for field in type_.fields],
            "offsets": [field.offset for field in type_.fields],
            "itemsize": type_.size,
        }
    )


def describe_accepted(pointee: types.Type) -> str:
    inner = _innermost(pointee)
    if names := element_names(pointee):
        return " or ".join(names)
    if isinstance(inner, types.Function):
        return "a kk.Pointer"
    if takes_any_dtype(pointee):
        return "plain data"
    return f"a structured array of the layout {as_dtype(inner)}"
