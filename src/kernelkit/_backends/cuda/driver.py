"""The driver's calls, and its errors in words."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_char_p, c_int, c_void_p
from typing import Any, NoReturn

from kernelkit import _native
from kernelkit.errors import DeviceError, KernelFault, LaunchError, OutOfMemoryError

INHERITED_BY_FORK = -1
OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE, ASSERT = 2, 3, 100, 710
# After one of these the context is lost.
_FAULTS = {700, 702, ASSERT, 714, 715, 716, 717, 718, 719}
_BAD_LAUNCH = {1, 701, 720, 912}
_RELAXED_CAPTURE = 2
_FORK_ADVICE = "CUDA does not survive fork(); start workers with the 'spawn' or 'forkserver' method"


class Driver:
    def __init__(self, wanted: int | None, meanwhile: Callable[[], None]) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise DeviceError("no NVIDIA driver is installed (libcuda.so.1); install release 580 or later") from None
        self._process = os.getpid()
        starting = threading.Thread(target=self._start, args=(wanted,))
        with suppress(RuntimeError):  # no thread to be had
            starting.start()
        meanwhile()
        if starting.ident:
            starting.join()
        status = self.attempt("cuInit", 0)
        if status == NO_DEVICE:
            raise DeviceError("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
        if status:
            advice = f". {_FORK_ADVICE}" if status == NOT_INITIALIZED else ""
            raise DeviceError(f"the NVIDIA driver does not start: {self._describe(status)}{advice}")
        version = self.get(c_int, "cuDriverGetVersion")
        if version < 13000:
            raise DeviceError(
                f"the NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, and code from NVRTC 13 "
                "needs 13.0; install driver release 580 or later"
            )
        _native.attach_cuda_driver(lambda name: ctypes.cast(self._library[name], c_void_p).value)

    def _start(self, wanted: int | None) -> None:
        """Only a head start: both calls are made again, and report their errors then."""
        if not self.attempt("cuInit", 0) and wanted is not None and wanted < 1 << 16:
            self.attempt("cuDevicePrimaryCtxRetain", byref(c_void_p()), wanted)

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._process

    def attempt(self, name: str, *arguments: Any) -> int:
        """Plain integers go as 64 bits, which suits every integer and handle on the supported machines."""
        if self.inherited:
            return INHERITED_BY_FORK
        return int(getattr(self._library, name)(*[c_void_p(a) if type(a) is int else a for a in arguments]))

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.attempt(name, *arguments):
            self.fail(status, name)

    def get(self, kind: type[Any], name: str, *arguments: Any) -> int:
        """For a call whose first argument receives the result."""
        result = kind()
        self.call(name, byref(result), *arguments)
        return int(result.value or 0)

    def _describe(self, status: int) -> str:
        name, text = c_char_p(), c_char_p()
        self._library.cuGetErrorName(status, byref(name))
        self._library.cuGetErrorString(status, byref(text))
        return f"{(text.value or b'unknown error').decode()} ({(name.value or b'%d' % status).decode()})"

    def fail(self, status: int, action: str) -> NoReturn:
        if status == INHERITED_BY_FORK:
            raise DeviceError(f"this process inherited the GPU from its parent. {_FORK_ADVICE}")
        message = f"{action}: {self._describe(status)}"
        if status in _FAULTS:
            recent = ", ".join(dict.fromkeys(_native.recent_cuda_launches())) or "none of kernelkit's"
            raise KernelFault(
                f"{message}. A kernel has faulted; the recent launches, the newest first, are: {recent}. "
                "The device is lost to this process; the CPU can say where a kernel goes wrong",
                kind="assert" if status == ASSERT else "device",
                device_lost=True,
            )
        if status == OUT_OF_MEMORY:
            raise OutOfMemoryError(message)
        raise (LaunchError if status in _BAD_LAUNCH and action.startswith("launching") else DeviceError)(message)

    @contextmanager
    def using(self, context: int) -> Iterator[None]:
        """Makes a context current, and keeps our calls from harming another library's graph capture."""
        mode = c_int(_RELAXED_CAPTURE)
        self.call("cuCtxPushCurrent_v2", context)
        self.attempt("cuThreadExchangeStreamCaptureMode", byref(mode))
        try:
            yield
        finally:
            self.attempt("cuThreadExchangeStreamCaptureMode", byref(mode))
            self.attempt("cuCtxPopCurrent_v2", byref(c_void_p()))


_opened: list[Driver] = []


def open_driver(wanted: int | None = None, meanwhile: Callable[[], None] = lambda: None) -> Driver:
    """The first call starts the driver and the `wanted` GPU, and calls `meanwhile` while it waits."""
    if not _opened:
        _opened.append(Driver(wanted, meanwhile))
    return _opened[0]
