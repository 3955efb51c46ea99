"""Addresses and strided views on any device. A `kk.Array` offers neither, but its DLPack export does."""

from __future__ import annotations

import ctypes
from typing import Any

import kernelkit as kk
from kernelkit.testing._formats import Values


class _Tensor(ctypes.Structure):
    """DLManagedTensorVersioned, with its DLTensor laid flat."""

    _fields_ = (
        ("header", ctypes.c_uint64 * 4),
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _export(array: kk.Array, stream: int | None = None) -> tuple[object, _Tensor]:
    """The tensor is valid while the capsule lives."""
    capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    return capsule, _Tensor.from_address(_pointer_in(capsule, b"dltensor_versioned"))


def locate(array: kk.Array) -> tuple[tuple[str, int], int]:
    """An address space, and the first element's address in it. Each Metal buffer is a space of its own."""
    _capsule, tensor = _export(array)
    if array.device.kind == "metal":
        return (str(array.device), tensor.data), tensor.byte_offset
    return (str(array.device), 0), tensor.data + tensor.byte_offset


class Window:
    """Exports the part of `memory` that starts at `offset`, with the dtype, shape and strides of `model`."""

    def __init__(self, memory: kk.Array, offset: int, model: Values) -> None:
        self._memory, self._offset = memory, offset
        self._shape = (ctypes.c_int64 * model.ndim)(*model.shape)
        self._strides = (ctypes.c_int64 * model.ndim)(*(stride // model.itemsize for stride in model.strides))
        _capsule, tensor = _export(kk.asarray(model))
        self._dtype = tensor.dtype

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._memory.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **_: Any) -> object:
        capsule, tensor = _export(self._memory, stream)
        tensor.ndim, tensor.dtype = len(self._shape), self._dtype
        tensor.shape, tensor.strides = self._shape, self._strides
        tensor.byte_offset += self._offset
        return capsule
