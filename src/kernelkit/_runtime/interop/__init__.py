"""One adapter per array library. No library is imported here unless the user has imported it."""

from __future__ import annotations

import importlib
import numbers
import sys
from functools import cache, lru_cache

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import dtypes
from kernelkit._runtime.interop.adapter import Adapter
from kernelkit._runtime.lazy_numpy import np
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError

# A library's module and array classes, and the module of its adapter.
_LIBRARIES = (
    ("numpy", "ndarray", "numpy_arrays"),
    ("torch", "Tensor", "torch_tensors"),
    ("cupy", "ndarray", "cupy_arrays"),
    ("jax", "Array", "jax_arrays"),
    ("jax.core", "Tracer", "jax_arrays"),
    ("mlx.core", "array", "mlx_arrays"),
)
_OWN_ARRAYS = View, _native.Strided, _native.ReadOnly


@cache
def adapter_named(module: str) -> Adapter:
    adapter: Adapter = importlib.import_module(f"{__name__}.{module}").create()
    return adapter


def adapter_for(kind: type) -> Adapter | None:
    return _look_up_adapter(kind)


@lru_cache(maxsize=1024)
def _look_up_adapter(kind: type) -> Adapter | None:
    for library, name, module in _LIBRARIES:
        array_class = getattr(sys.modules.get(library), name, None)
        if array_class is not None and issubclass(kind, array_class):
            return adapter_named(module)
    return adapter_named("dlpack_arrays") if hasattr(kind, "__dlpack__") else None


def adapter_of(view: View) -> Adapter | None:
    """None for kernelkit's own memory."""
    return adapter_for(type(view._source)) if view._library else None


def current_queues(device: base.Device) -> set[base.Queue]:
    """Of every library that has been imported."""
    return {adapter_named(module).current_queue(device) for library, _, module in _LIBRARIES if library in sys.modules}


def is_array(value: object) -> bool:
    return isinstance(value, _OWN_ARRAYS) or adapter_for(type(value)) is not None


def view_of(array: object) -> View:
    """Raises an ArgumentError whose message can follow the argument's name."""
    if isinstance(array, View):
        return array
    if isinstance(array, _native.Strided):
        inner = view_of(array.array)
        return View._of(inner, inner._flags | _native.CONTIGUOUS)
    if isinstance(array, _native.ReadOnly):
        inner = view_of(array.array)
        return View._of(inner, inner._flags | _native.ONLY_READ)
    adapter = adapter_for(type(array))
    if adapter is None:
        raise ArgumentError(f"expected an array, got {type(array).__name__}")
    return adapter.view(array)


def _classify(kind: type) -> _native.Kind | _native.Library:
    """Tells the native launcher how to read the values of a type."""
    if kind is type(None):
        return _native.Kind.none
    if issubclass(kind, bool | np.bool_):
        return _native.Kind.boolean
    if issubclass(kind, numbers.Integral) and not issubclass(kind, np.timedelta64):
        return _native.Kind.integer
    is_real = issubclass(kind, numbers.Real) and not issubclass(kind, np.timedelta64)
    if is_real or (issubclass(kind, np.generic) and "float" in kind.__name__):
        return _native.Kind.real
    adapter = adapter_for(kind)
    return adapter.library if adapter and adapter.is_plain(kind) else _native.Kind.other


_native.set_classifiers(_classify, dtypes.code_of_numpy)
