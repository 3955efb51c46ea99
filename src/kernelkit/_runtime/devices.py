"""Finding devices, and the object that users hold for one."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import suppress

from kernelkit import _environment, _native
from kernelkit._backends import base
from kernelkit._runtime import recycling
from kernelkit.errors import ArgumentError, DeviceError


def _cuda(wanted: int | None) -> list[base.Device]:
    from kernelkit._backends.cuda.driver import open_driver

    open_driver(wanted, meanwhile=_import_the_rest)
    from kernelkit._backends.cuda.device import discover

    return discover()


def _import_the_rest() -> None:
    """What a first launch needs takes about as long to import as a driver takes to start."""
    importlib.import_module("kernelkit._backends.cuda.device")
    importlib.import_module("kernelkit._runtime.modules")
    importlib.import_module("kernelkit._runtime.instances")
    importlib.import_module("kernelkit._runtime.cuda_recipe").cache.warm_up()


def _cpu(wanted: int | None) -> list[base.Device]:
    from kernelkit._backends.cpu.device import discover

    return discover()


def _metal(wanted: int | None) -> list[base.Device]:
    from kernelkit._backends.metal.api import open_gpu

    open_gpu()  # a machine without one is spared the other imports
    from kernelkit._backends.metal.device import discover

    return discover()


# Best first. Each gives its devices, or raises a DeviceError that says why it has none.
# It is told the ordinal of one that is about to be used, if any, and may start that early.
KINDS: dict[str, Callable[[int | None], list[base.Device]]] = {"cuda": _cuda, "metal": _metal, "cpu": _cpu}
_KIND_OF_DLPACK_TYPE = {base.DLPACK_CPU: "cpu", base.DLPACK_CUDA: "cuda", base.DLPACK_METAL: "metal"}
_by_key: dict[int, Device] = {}


class Device:
    """A place where kernels run. Get one from `kk.device` or `kk.devices`."""

    def __init__(self, backend: base.Device) -> None:
        self._backend = backend

    @property
    def kind(self) -> str:
        return self._backend.kind

    @property
    def name(self) -> str:
        return self._backend.name

    @property
    def limits(self) -> base.Limits:
        return self._backend.limits

    def supports(self, feature: str) -> bool:
        """Whether kernels here can use `feature`, such as "float64" or "inline_ptx"."""
        return feature in self._backend.features

    def memory(self) -> base.Memory:
        """The bytes that kernelkit's pool has in use and reserved."""
        recycling.give_back()
        return self._backend.allocator.memory()

    def trim(self) -> None:
        """Gives the pool's unused memory back."""
        recycling.give_back()
        self._backend.allocator.trim()

    def __str__(self) -> str:
        return self._backend.spec

    def __repr__(self) -> str:
        return f"<kernelkit device {self}: {self.name}>"

    def __reduce__(self) -> tuple[object, ...]:
        return device, (str(self),)


def _of_kind(kind: str, wanted: int | None) -> list[Device]:
    found = [_by_key.setdefault(backend.key, Device(backend)) for backend in KINDS[kind](wanted)]
    _native.device_keys.update((each, each._backend.key) for each in found)
    return found


def devices() -> list[Device]:
    """The devices present, best first. The CPU is always among them."""
    found = []
    for kind in KINDS:
        with suppress(DeviceError):
            found += _of_kind(kind, None)
    return found


def device(spec: str | Device | None = None) -> Device:
    """The device that `spec` names; by default that of KERNELKIT_DEVICE, else the best one."""
    return _resolve(spec, for_use=False)


def device_to_use(spec: str | Device | None) -> Device:
    """As `device`, for a caller that is about to allocate or launch there."""
    return _resolve(spec, for_use=True)


def _best(for_use: bool) -> Device:
    for kind in KINDS:
        with suppress(DeviceError):
            return _of_kind(kind, 0 if for_use else None)[0]
    return host()


def _resolve(spec: str | Device | None, for_use: bool) -> Device:
    if isinstance(spec, Device):
        return spec
    origin = ""
    if spec is None:
        spec, origin = _environment.default_device(), " (from KERNELKIT_DEVICE)"
        if spec is None:
            return _best(for_use)
    if type(spec).__module__ == "torch":
        spec = str(spec)
    if not isinstance(spec, str):
        raise ArgumentError(f"a device is a kernelkit device or text such as 'cuda:0', not {type(spec).__name__}")
    kind, colon, ordinal = spec.strip().lower().partition(":")
    if kind not in KINDS or (colon and not (ordinal.isascii() and ordinal.isdigit())):
        raise DeviceError(f"{spec!r}{origin} names no device; use 'cpu', 'cuda', 'cuda:1' or 'metal'")
    try:
        found = _of_kind(kind, int(ordinal or 0) if for_use else None)
    except DeviceError as error:
        raise DeviceError(f"device {spec!r}{origin} is not available: {error}") from None
    if int(ordinal or 0) >= len(found):
        raise DeviceError(f"device {spec!r}{origin} is not available: there is only {', '.join(map(str, found))}")
    chosen = found[int(ordinal or 0)]
    _native.device_keys[spec] = chosen._backend.key
    return chosen


def device_with_key(key: int) -> Device:
    """The device of an array, from its DLPack type and ordinal."""
    if key in _by_key:
        return _by_key[key]
    if key >> 16 not in _KIND_OF_DLPACK_TYPE:
        raise ArgumentError(f"it is on a device (DLPack type {key >> 16}) that kernelkit cannot use")
    return device(f"{_KIND_OF_DLPACK_TYPE[key >> 16]}:{key & 0xFFFF}")


def host() -> Device:
    return device_with_key(base.CPU_KEY)
