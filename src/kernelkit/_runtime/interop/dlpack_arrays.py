"""Any array that speaks DLPack. Its library's streams are unknown, so it is ordered with the default one."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import dtypes
from kernelkit._runtime.devices import device_with_key
from kernelkit._runtime.interop.adapter import Adapter
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError, Error

_DLPACK_MANAGED, _LEGACY_DEFAULT_STREAM = 13, 1


def _export(array: Any) -> object:
    on_cuda = int(array.__dlpack_device__()[0]) in (base.DLPACK_CUDA, _DLPACK_MANAGED)
    stream = {"stream": _LEGACY_DEFAULT_STREAM} if on_cuda else {}
    try:
        return array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:
        return array.__dlpack__(**stream)


class DlpackAdapter(Adapter):
    def __init__(self) -> None:
        super().__init__()
        self.library.current_queue = self.current_queue
        self.library.unknown_stream = True

    def may_write(self, array: Any) -> bool:
        return True

    def view(self, array: Any) -> View:
        try:
            capsule = _export(array)
            key, address, offset, code, shape, strides, writable = _native.read_capsule(capsule)
        except Error:
            raise
        except Exception as error:
            raise ArgumentError(f"this {type(array).__name__} cannot share its memory: {error}") from error
        layout = Layout.from_elements(shape, strides, dtypes.size_of(code))
        if layout.nbytes and not address:
            raise ArgumentError(f"this {type(array).__name__} has no memory of its own")
        device = device_with_key(key)
        place = base.Place(device._backend.adopt(address, capsule, partial(self.wait_for, array)), offset)
        flags = _native.WRITABLE * (writable and self.may_write(array))
        return View(device, place, code, layout, flags, self.library, array)

    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        if not hasattr(like, "__array_namespace__"):
            raise ArgumentError(f"like= cannot make a {type(like).__name__}, which has no __array_namespace__")
        namespace = like.__array_namespace__()
        dtype = getattr(namespace, dtypes.name_of(code), None)
        if dtype is None:
            raise ArgumentError(f"{namespace.__name__} has no dtype {dtypes.name_of(code)}")
        return (namespace.zeros if zeroed else namespace.empty)(shape, dtype=dtype, device=like.device)

    def before_access(self, array: Any, writes: bool) -> None:
        # Exporting again orders the default stream after what the library has queued since.
        _export(array)


class ImmutableAdapter(DlpackAdapter):
    """For libraries whose arrays never change. Only those made by `like=` may be written."""

    def __init__(self) -> None:
        super().__init__()
        self._fresh: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def fresh(self, array: Any) -> Any:
        self._fresh[id(array)] = array
        return array

    def may_write(self, array: Any) -> bool:
        return self._fresh.get(id(array)) is array


def create() -> Adapter:
    adapter = DlpackAdapter()
    adapter.library.before_launch = _export
    return adapter
