"""What a dtype can hold. NumPy itself knows little about those of ml_dtypes."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

import kernelkit as kk

Values = np.ndarray[Any, Any]
DType = np.dtype[Any]

# Each can hold the values of those before it.
KINDS = ("bool", "integer", "real", "complex")


def _library_of(dtype: DType) -> Any:
    if dtype.type.__module__ == "numpy":
        return np
    import ml_dtypes

    return ml_dtypes


def float_info(dtype: DType) -> Any:
    return _library_of(dtype).finfo(dtype)


def integer_range(dtype: DType) -> tuple[int, int]:
    if dtype.kind == "b":
        return 0, 1
    info = _library_of(dtype).iinfo(dtype)
    return int(info.min), int(info.max)


def kind_of(dtype: DType) -> str:
    if dtype.kind == "b":
        return "bool"
    if dtype.kind in "iufcVW":
        with suppress(ValueError):
            integer_range(dtype)
            return "integer"
        with suppress(ValueError):
            float_info(dtype)
            return "complex" if "complex" in dtype.name else "real"
    raise kk.ArgumentError(f"expected bools or numbers, got values of dtype {dtype}")


def on_grid(values: Values, dtype: DType) -> tuple[Values, Values]:
    """Splits finite values into `steps * 2 ** exponent`, where `2 ** exponent` is one ULP of `dtype` there."""
    info = float_info(dtype)
    binade = np.where(values == 0, info.minexp, np.maximum(np.frexp(values)[1] - 1, info.minexp))
    exponent = (binade - info.nmant).astype(np.int32)
    return np.ldexp(values, -exponent), exponent


def ulps_between(first: Values, second: Values, dtype: DType) -> Values:
    """The values of `dtype` from one to the other, with a fraction for a value that lies between two."""
    info = float_info(dtype)
    per_binade, lowest = 2.0**info.nmant, info.minexp - info.nmant
    first_steps, first_exponent = on_grid(first, dtype)
    second_steps, second_exponent = on_grid(second, dtype)
    # Subtracting these apart keeps small distances exact in float64.
    binades = np.sign(first) * (first_exponent - lowest) - np.sign(second) * (second_exponent - lowest)
    distance: Values = np.abs(binades * per_binade + (first_steps - second_steps))
    return distance
