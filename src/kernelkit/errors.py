"""Every error that kernelkit raises on purpose."""

from __future__ import annotations


class Error(Exception):
    """The base of all kernelkit errors."""


class CompileError(Error):
    """The source does not compile. `file`, `line` and `text` locate the first error, where it has a place."""

    def __init__(
        self, message: str, *, file: str | None = None, line: int | None = None, text: str | None = None
    ) -> None:
        super().__init__(message)
        self.file = file
        self.line = line
        self.text = text


class KernelNotFound(Error, LookupError):
    """The source has no such kernel or variable, or the name fits several."""


class ArgumentError(Error, TypeError):
    """An argument was refused. Nothing was launched or written."""


class LaunchError(Error):
    """The launch's geometry is malformed or past a limit. Nothing was launched or written."""


class DeviceError(Error):
    """A device is absent or cannot be used."""


class OutOfMemoryError(Error, MemoryError):
    """The device has too little free memory."""


class UnsupportedError(Error):
    """The device cannot give a feature its proper meaning."""


class KernelFault(Error):
    """A kernel went wrong while it ran. Details that the device does not report are None."""

    def __init__(
        self,
        message: str,
        *,
        kind: str = "device",
        file: str | None = None,
        line: int | None = None,
        block: tuple[int, int, int] | None = None,
        thread: tuple[int, int, int] | None = None,
        device_lost: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.file = file
        self.line = line
        self.block = block
        self.thread = thread
        self.device_lost = device_lost


class TuneError(Error):
    """Tuning found no configuration that it can trust."""
