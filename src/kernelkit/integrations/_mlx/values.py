"""Dtypes, numbers, lists and template arguments, read as MLX reads them."""

from __future__ import annotations

import numbers
from contextlib import suppress
from functools import lru_cache
from typing import Any

from kernelkit import errors
from kernelkit._runtime import dtypes, interop
from kernelkit._runtime.lazy_numpy import np
from kernelkit.integrations._mlx.errors import ArgumentError

_TYPES = {
    "bool": "bool",
    "float32": "float",
    **{name: f"{name}_t" for name in ("float16", "bfloat16", "complex64")},
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
CODES = {type_: dtypes.code_of(name) for name, type_ in _TYPES.items()}
_INT32, _INT64 = range(-(1 << 31), 1 << 31), range(-(1 << 63), 1 << 63)


@lru_cache(maxsize=1024, typed=True)
def _look_up_type(dtype: object) -> str:
    try:
        name = dtypes.name_of(dtypes.code_of(dtype))
    except errors.ArgumentError:
        raise ArgumentError(f"expected a dtype, got {dtype!r}") from None
    if name not in _TYPES:
        raise ArgumentError(f"Metal has no type for {name}" + "; use float32" * (name == "float64"))
    return _TYPES[name]


def type_of(dtype: object) -> str:
    """MLX's name in Metal for a dtype of any library."""
    try:
        return _look_up_type(dtype)
    except ArgumentError:
        raise
    except TypeError:  # unhashable
        raise ArgumentError(f"expected a dtype, got {type(dtype).__name__}") from None


def read_number(value: Any) -> tuple[str, object]:
    """Its type, and what a launch takes for it. A NumPy number keeps its type, if Metal has that."""
    if isinstance(value, float):
        return "float", value
    if isinstance(value, bool):
        return "bool", value
    if isinstance(value, int):
        if int(value) not in _INT64:
            raise ArgumentError("the integer does not fit in 64 bits")
        return "int32_t" if int(value) in _INT32 else "int64_t", value
    if isinstance(value, complex | np.complex64):
        return "complex64_t", (value.real, value.imag)
    if isinstance(value, np.generic):
        return type_of(value.dtype), value
    raise ArgumentError(f"expected an array, a number or a list of numbers, got {type(value).__name__}")


def _holds_arrays(values: list[Any] | tuple[Any, ...]) -> bool:
    return any(_holds_arrays(each) if isinstance(each, list | tuple) else interop.is_array(each) for each in values)


def read_list(values: list[Any] | tuple[Any, ...]) -> Any:
    """A NumPy array, with the type that `mx.array` would give it."""
    try:
        # Copying arrays into it would lose their gradients unnoticed.
        array = None if _holds_arrays(values) else np.array(values)
    except (TypeError, ValueError, RecursionError):
        array = None
    if array is None:
        raise ArgumentError("a list must hold numbers, or lists of equal lengths")
    if array.dtype == np.int64 and int(array.min(initial=0)) in _INT32 and int(array.max(initial=0)) in _INT32:
        return array.astype(np.int32)
    return array.astype({"float64": np.float32, "complex128": np.complex64}.get(array.dtype.name, array.dtype))


def read_template(template: Any) -> list[tuple[str, str, str]]:
    """The kind, the name and the value of each parameter, as Metal text."""
    try:
        pairs = [(name, value) for name, value in template]
    except (TypeError, ValueError):
        raise ArgumentError(f"template takes a list of (name, value) pairs, not {template!r}") from None
    return [_template_parameter(name, value) for name, value in pairs]


def _template_parameter(name: Any, value: Any) -> tuple[str, str, str]:
    if not (isinstance(name, str) and name.isidentifier()):
        raise ArgumentError(f"{name!r} cannot be the name of a template parameter")
    if isinstance(value, bool | np.bool_):
        return "bool", name, str(bool(value)).lower()
    if isinstance(value, numbers.Integral):
        if int(value) not in _INT32:
            raise ArgumentError(f"the template argument {name} does not fit in an int")
        return "int", name, str(int(value))
    if isinstance(value, str | numbers.Number | np.generic) or interop.is_array(value):
        raise ArgumentError(f"the template argument {name} is a dtype, an int or a bool, not {type(value).__name__}")
    try:
        return "typename", name, type_of(value)
    except ArgumentError as error:
        raise ArgumentError(f"the template argument {name} is a dtype, an int or a bool: {error}") from None


def read_init_value(value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if hasattr(value, "__float__"):
            return float(value)
    raise ArgumentError(f"init_value is a real number or None, and this {type(value).__name__} is no float")


def initial_element(init_value: float, code: int) -> Any:
    """A NumPy array without axes. As in MLX, the value is a float first, whatever the output's type."""
    dtype = dtypes.numpy_dtype(code)
    with np.errstate(all="ignore"):
        single = np.array(init_value, np.float32)
        if dtype.kind not in "iu":
            return single.astype(dtype)
    limits = np.iinfo(dtype)
    return np.array(0 if np.isnan(single) else int(min(max(float(single), limits.min), limits.max)), dtype)
