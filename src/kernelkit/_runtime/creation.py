"""kk.empty, kk.zeros and kk.asarray."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from kernelkit import _environment, _native
from kernelkit._runtime import devices, dtypes, interop, recycling, scope, transfers
from kernelkit._runtime.array import Array, packed_copy
from kernelkit._runtime.layout import read_shape
from kernelkit._runtime.view import View
from kernelkit._runtime.watching import empty_array_watcher
from kernelkit.errors import ArgumentError

Shape = int | Sequence[int]
DeviceSpec = str | devices.Device | None

_CREATORS_KEPT = 1024
Creator = Callable[[Any], Any]
_creators: dict[tuple[type, Any, Any], Creator] = {}


def _creator(shape: tuple[int, ...], dtype: Any, kind: type) -> Creator | None:
    """None where only the long way will do, which also words any error."""
    try:
        create = _creators.get((kind, shape, dtype))
    except TypeError:
        return None
    if not all(type(extent) is int for extent in shape):  # as a key, 2.0 equals 2
        return None
    if create is None:
        if issubclass(kind, View) or (adapter := interop.adapter_for(kind)) is None:
            return None
        create = _creators[kind, shape, dtype] = adapter.creator(read_shape(shape), dtypes.code_of(dtype))
    if len(_creators) > _CREATORS_KEPT:
        _creators.clear()
    _native.add_shortcut(shape, dtype, kind, create)
    return create


def _own_array(shape: Shape, dtype: Any, device: DeviceSpec) -> Array:
    if device is None:
        device = scope.current_device()
    kind = None
    if type(shape) is int or type(shape) is tuple:
        try:
            kind = shape, dtype, device or _environment.default_device()
            recycler = recycling.recyclers.get(kind)
            # As a key, 2.0 equals 2.
            if recycler and (type(shape) is int or type(sum(shape)) is int) and (array := recycler.take()) is not None:  # type: ignore[arg-type]
                return array  # type: ignore[no-any-return]
        except TypeError:  # the long way words any error
            kind = None
    extents, code = read_shape(shape), dtypes.code_of(dtype)
    array = Array._allocate(devices.device_to_use(device), extents, code, dtypes.size_of(code))
    if kind and array._usage:
        recycling.adopt(kind, array)
    return array


def _create(shape: Shape, dtype: Any, device: DeviceSpec, like: Any, zeroed: bool) -> Any:
    if like is not None:
        if not interop.is_array(like):
            raise ArgumentError(f"like= takes an array, not {type(like).__name__}")
        if device is not None and devices.device(device) is not (theirs := interop.view_of(like)._device):
            raise ArgumentError(f"device= is {devices.device(device)}, but the array of like= is on {theirs}")
        if not isinstance(like, View) and (adapter := interop.adapter_for(type(like))):
            return adapter.create(like, read_shape(shape), dtypes.code_of(dtype), zeroed)
        device = interop.view_of(like)._device
    array = _own_array(shape, dtype, device)
    if zeroed and scope.recorder():
        with scope.outside():
            transfers.clear(array)
    elif zeroed:
        transfers.clear(array)
    return array


def empty(shape: Shape, dtype: Any, *, device: DeviceSpec = None, like: Any = None) -> Any:
    """An uninitialised `kk.Array`; with `like=x`, an array of x's library on x's device."""
    if like is None:
        array = _own_array(shape, dtype, device)
    elif device is None and type(shape) is tuple and (create := _creator(shape, dtype, type(like))):
        array = create(like)
    else:
        array = _create(shape, dtype, device, like, zeroed=False)
    if watcher := empty_array_watcher.get():
        watcher(array)
    return array


if not TYPE_CHECKING:  # every op asks for its results so, and a Python frame would cost a third of that
    empty = _native.with_shortcuts(empty, f"empty(shape, dtype, *, device=None, like=None)\n--\n\n{empty.__doc__}")


def zeros(shape: Shape, dtype: Any, *, device: DeviceSpec = None, like: Any = None) -> Any:
    """A `kk.Array` of zeros; with `like=x`, an array of x's library on x's device."""
    array = _create(shape, dtype, device, like, zeroed=True)
    if scope.recorder() and scope.recorder((view := interop.view_of(array))._device):
        transfers.clear(view)  # for each replay
    return array


def asarray(x: Any, device: DeviceSpec = None) -> Array:
    """A view of `x`, with no copy; on another device, a packed copy."""
    try:
        view = interop.view_of(x)
    except ArgumentError as error:
        raise type(error)(f"asarray: {error}") from None
    target = view._device if device is None else devices.device_to_use(device)
    if target is not view._device:
        return packed_copy(view, target)
    shape, strides, itemsize = view._layout
    if not itemsize or any(stride % itemsize for extent, stride in zip(shape, strides, strict=True) if extent > 1):
        raise ArgumentError(f"asarray: strides of {strides} bytes are not whole elements of {itemsize} bytes")
    return view if isinstance(view, Array) else Array._of(view, usage=_native.Usage())
