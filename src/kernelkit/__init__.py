"""Compile hand-written GPU kernels at run time, and launch them safely."""

import importlib as _importlib
import typing as _typing

from kernelkit import cache
from kernelkit._runtime.array import Array
from kernelkit._runtime.comparing import fingerprint, overlap
from kernelkit._runtime.creation import asarray, empty, zeros
from kernelkit._runtime.devices import device, devices
from kernelkit._runtime.first_of import first_of
from kernelkit._runtime.program import kernel, program
from kernelkit._runtime.sanitizing import sanitize
from kernelkit._runtime.tensor_maps import tensor_map
from kernelkit._runtime.wrappers import Pointer, constant, readonly, strided
from kernelkit._version import __version__
from kernelkit.errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    KernelFault,
    KernelNotFound,
    LaunchError,
    OutOfMemoryError,
    TuneError,
    UnsupportedError,
)

if _typing.TYPE_CHECKING:
    from kernelkit._runtime.bench import bench
    from kernelkit._runtime.graph import capture
    from kernelkit._runtime.profiling import profile
    from kernelkit._runtime.stream import Event, Stream
    from kernelkit._tuning.autotune import autotune

__all__ = [
    "ArgumentError",
    "Array",
    "CompileError",
    "DeviceError",
    "Error",
    "Event",
    "KernelFault",
    "KernelNotFound",
    "LaunchError",
    "OutOfMemoryError",
    "Pointer",
    "Stream",
    "TuneError",
    "UnsupportedError",
    "__version__",
    "asarray",
    "autotune",
    "bench",
    "cache",
    "capture",
    "constant",
    "device",
    "devices",
    "empty",
    "fingerprint",
    "first_of",
    "kernel",
    "overlap",
    "profile",
    "program",
    "readonly",
    "sanitize",
    "strided",
    "tensor_map",
    "zeros",
]

# Imported when they are first used, so that a library which only defines kernels starts quickly.
_SUBPACKAGES = ("atomistic", "integrations", "ops", "testing")
_HOMES = {"bench": "bench", "capture": "graph", "profile": "profiling", "Event": "stream", "Stream": "stream"}


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return _importlib.import_module(f"kernelkit.{name}")
    if name == "autotune":
        return _importlib.import_module("kernelkit._tuning.autotune").autotune
    if name not in _HOMES:
        raise AttributeError(f"module 'kernelkit' has no attribute {name!r}")
    return globals().setdefault(name, getattr(_importlib.import_module(f"kernelkit._runtime.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_SUBPACKAGES, *_HOMES, "autotune"})
