from __future__ import annotations

import sys
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import dtypes
from kernelkit._runtime.devices import device_with_key
from kernelkit._runtime.interop.adapter import Adapter
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View
from kernelkit.errors import OutOfMemoryError

cupy: Any = sys.modules["cupy"]
_current_stream = cupy.cuda.get_current_stream


def owner_of(stream: Any) -> object:
    return None if isinstance(stream, cupy.cuda.ExternalStream) else stream


class CupyAdapter(Adapter):
    def view(self, array: Any) -> View:
        device = device_with_key(base.DLPACK_CUDA << 16 | array.device.id)
        place = base.Place(base.Allocation(array, array.data.ptr), 0)
        layout = Layout(array.shape, array.strides, array.itemsize)
        return View(device, place, dtypes.code_of_numpy(array.dtype), layout, _native.WRITABLE, self.library, array)

    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        try:
            with like.device:
                return (cupy.zeros if zeroed else cupy.empty)(shape, dtypes.numpy_dtype(code))
        except MemoryError as error:
            raise OutOfMemoryError(str(error)) from None

    def current_queue(self, device: base.Device) -> base.Queue:
        stream = _current_stream(device.key & 0xFFFF)
        if not stream.ptr:
            return device.default_queue
        return device.foreign_queue(stream.ptr, owner_of(stream)) or device.default_queue


def create() -> Adapter:
    adapter = CupyAdapter()
    adapter.library.read_by_capsule()
    adapter.library.current_queue = adapter.current_queue
    return adapter
