"""Compile hand-written GPU kernels at run time, and launch them safely."""

from kernelkit import cache
from kernelkit._runtime.array import Array
from kernelkit._runtime.comparing import fingerprint, overlap
from kernelkit._runtime.creation import asarray, empty, zeros
from kernelkit._runtime.devices import device, devices
from kernelkit._runtime.first_of import first_of
from kernelkit._runtime.program import kernel, program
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

__all__ = [
    "ArgumentError",
    "Array",
    "CompileError",
    "DeviceError",
    "Error",
    "KernelFault",
    "KernelNotFound",
    "LaunchError",
    "OutOfMemoryError",
    "Pointer",
    "TuneError",
    "UnsupportedError",
    "__version__",
    "asarray",
    "cache",
    "constant",
    "device",
    "devices",
    "empty",
    "fingerprint",
    "first_of",
    "kernel",
    "overlap",
    "program",
    "readonly",
    "strided",
    "zeros",
]


def __getattr__(name: str) -> object:
    """These are imported when they are first used."""
    if name not in ("atomistic", "integrations", "ops", "testing"):
        raise AttributeError(f"module 'kernelkit' has no attribute {name!r}")
    return __import__(f"kernelkit.{name}", fromlist=["_"])
