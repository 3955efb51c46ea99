"""Arguments that waive a check on purpose, and constants."""

from __future__ import annotations

import operator
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import devices, dtypes, interop, scope
from kernelkit._runtime.array import packed_copy
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError

_array_types: set[type] = set()


def _view(function: str, array: object) -> View:
    try:
        return interop.view_of(array)
    except ArgumentError as error:
        raise type(error)(f"{function}: {error}") from None


def strided(view: Any) -> object:
    """Passes a view that is not in C order. The kernel gets the address of its first element."""
    if type(view) not in _array_types:
        if isinstance(view, _native.Strided):
            return view
        if isinstance(view, _native.ReadOnly):
            return _native.Strided(_view("strided", view))
        _view("strided", view)
        _array_types.add(type(view))
    return _native.Strided(view)


def readonly(x: Any) -> object:
    """Passes an array to a pointer that is not const, with the promise that the kernel only reads it."""
    if wrapped := _native.wrap_read_only(x):
        return wrapped
    if isinstance(x, Constant):
        return Constant(x._host, _native.ONLY_READ)
    found = _view("readonly", x)
    return View._of(found, found._flags | _native.ONLY_READ)


def _count(name: str, value: Any, bits: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 <= operator.index(value) < 1 << bits:
        raise ArgumentError(f"Pointer: {name} must be an integer from 0 to 2**{bits} - 1, not {value!r}")
    return operator.index(value)


class Pointer(_native.Buffer):
    """A bare address, which is not checked. With `device` and `nbytes`, host memory can be lent too."""

    def __init__(self, address: int, *, device: str | devices.Device | None = None, nbytes: int | None = None) -> None:
        self._address = _count("address", address, 64)
        self._nbytes = None if nbytes is None else _count("nbytes", nbytes, 63)
        self._device = None if device is None else devices.device(device)
        key = _native.ANY_DEVICE if self._device is None else self._device._backend.key
        flags = _native.UNCHECKED | _native.WRITABLE
        allocation = base.Allocation(None, self._address)
        super().__init__(key, allocation, self._address, 0, 0, 0, flags, None, None, None)

    def _as_view(self) -> View | None:
        if self._device is None or self._nbytes is None:
            return None
        place, layout = base.Place(base.Allocation(None, self._address), 0), Layout((self._nbytes,), (1,), 1)
        return View(self._device, place, dtypes.code_of("uint8"), layout, _native.UNCHECKED | _native.WRITABLE)

    def __repr__(self) -> str:
        return f"<kernelkit.Pointer {self._address:#x}>"


class Constant(_native.Buffer):
    def __init__(self, host: View, flags: int = 0) -> None:
        self._host = View._of(host, flags)
        self._copies = {base.CPU_KEY: self._host}
        super().__init__(_native.ANY_DEVICE, None, 0, 0, host._code, 0, _native.PER_DEVICE, None, self._copies, None)

    def __reduce__(self) -> tuple[Any, ...]:
        from kernelkit._runtime.pickling import reduce_constant

        return reduce_constant(self)

    def _on(self, device: devices.Device) -> View:
        key = device._backend.key
        if key not in self._copies:
            with scope.outside(streams_too=True):
                self._copies.setdefault(key, View._of(packed_copy(self._host, device), self._host._flags))
        return self._copies[key]

    def __repr__(self) -> str:
        return f"<kernelkit constant {dtypes.name_of(self._host._code)} {self._host._layout.shape}>"


def constant(x: Any) -> object:
    """A snapshot of `x` for const pointers on any device. It is uploaded once to each."""
    with scope.outside():
        return Constant(packed_copy(_view("constant", x), devices.host()))
