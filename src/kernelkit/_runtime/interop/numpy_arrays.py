from __future__ import annotations

from typing import Any

import numpy as np

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import dtypes
from kernelkit._runtime.devices import host
from kernelkit._runtime.interop.adapter import Adapter
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError, OutOfMemoryError


class NumpyAdapter(Adapter):
    def is_plain(self, kind: type) -> bool:
        return not hasattr(kind, "mask")

    def view(self, array: Any) -> View:
        if not self.is_plain(type(array)):
            raise ArgumentError("a kernel would ignore a masked array's mask; pass .filled(...) or .data")
        if array.dtype.hasobject:
            raise ArgumentError(f"an array of {array.dtype} holds Python objects, which no kernel can use")
        place = base.Place(base.Allocation(array, array.ctypes.data), 0)
        layout = Layout(array.shape, array.strides, array.itemsize)
        flags = _native.WRITABLE * array.flags.writeable
        return View(host(), place, dtypes.code_of_numpy(array.dtype), layout, flags, self.library, array)

    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        try:
            return (np.zeros if zeroed else np.empty)(shape, dtypes.numpy_dtype(code))
        except (MemoryError, ValueError) as error:
            raise OutOfMemoryError(str(error)) from None


def create() -> Adapter:
    adapter = NumpyAdapter()
    adapter.library.read_as_numpy()
    return adapter
