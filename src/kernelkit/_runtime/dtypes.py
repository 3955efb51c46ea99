"""Element types as numbers, which the native launcher can compare.

A code is DLPack's `type | bits << 8 | lanes << 16`. NumPy dtypes that DLPack lacks get codes as they are met.
Codes spare us ml_dtypes, whose import is slow, until somebody asks for a NumPy dtype.
"""

from __future__ import annotations

import threading
from functools import lru_cache
from typing import Any

from kernelkit._runtime.lazy_numpy import np
from kernelkit.errors import ArgumentError

_NUMPY_ONLY = 255
_FAMILIES = {
    "int": (0, (8, 16, 32, 64)),
    "uint": (1, (8, 16, 32, 64)),
    "float": (2, (16, 32, 64)),
    "bfloat": (4, (16,)),
    "complex": (5, (64, 128)),
}
_CODES = {f"{name}{bits}": kind | bits << 8 | 1 << 16 for name, (kind, sizes) in _FAMILIES.items() for bits in sizes}
_CODES |= {name: kind | 8 << 8 | 1 << 16 for name, kind in (("bool", 6), ("float8_e4m3fn", 10), ("float8_e5m2", 12))}
_NAMES = {code: name for name, code in _CODES.items()}
_FROM_ML_DTYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")

_numpy_only: list[np.dtype[Any]] = []
_numpy_codes: dict[np.dtype[Any], int] = {}
_registering = threading.Lock()

CXX_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
    "complex64": "cuda::std::complex<float>",
    "complex128": "cuda::std::complex<double>",
}


def code_of_numpy(dtype: np.dtype[Any]) -> int:
    if dtype not in _numpy_codes:
        with _registering:
            if dtype.isnative and dtype.name in _CODES:
                _numpy_codes[dtype] = _CODES[dtype.name]
            elif dtype not in _numpy_codes:
                _numpy_only.append(dtype)
                _numpy_codes[dtype] = _NUMPY_ONLY | (len(_numpy_only) - 1) << 8
    return _numpy_codes[dtype]


def code_of(dtype: object) -> int:
    """Of a dtype of NumPy, PyTorch, CuPy, JAX or MLX, or of its name."""
    try:
        return _remembered_code(dtype)
    except TypeError as error:
        if isinstance(error, ArgumentError):
            raise
        return _code_of(dtype)  # it cannot be hashed


def _code_of(dtype: object) -> int:
    if isinstance(dtype, str) or type(dtype).__module__.partition(".")[0] in ("torch", "mlx"):
        name = str(dtype).rpartition(".")[2].removesuffix("_")
        if name in _CODES:
            return _CODES[name]
    try:
        found = None if dtype is None else np.dtype(dtype)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        found = None
    if found is None or found.hasobject or not found.itemsize or found.subdtype:
        raise ArgumentError(f"{dtype!r} is not a dtype that kernels can use")
    return code_of_numpy(found)


_remembered_code = lru_cache(maxsize=256, typed=True)(_code_of)


def is_numpy_only(code: int) -> bool:
    return code & 255 == _NUMPY_ONLY


def name_of(code: int) -> str:
    if not is_numpy_only(code):
        return _NAMES.get(code, f"DLPack type {code & 255} of {code >> 8 & 255} bits")
    dtype = _numpy_only[code >> 8]
    return str(dtype) if dtype.isnative or dtype.names else f"{dtype.name} in the other byte order ({dtype.str})"


def size_of(code: int) -> int:
    return _numpy_only[code >> 8].itemsize if is_numpy_only(code) else -(-(code >> 8 & 255) * (code >> 16) // 8)


@lru_cache(maxsize=256)
def numpy_dtype(code: int) -> np.dtype[Any]:
    if is_numpy_only(code):
        return _numpy_only[code >> 8]
    if code not in _NAMES:
        raise ArgumentError(f"NumPy has no dtype for {name_of(code)}")
    if _NAMES[code] in _FROM_ML_DTYPES:
        import ml_dtypes  # noqa: F401  (teaches NumPy the name)
    return np.dtype(_NAMES[code])
