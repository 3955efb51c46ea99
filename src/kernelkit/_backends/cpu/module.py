"""Loads a compiled library, and words the faults of its kernels."""

from __future__ import annotations

import _ctypes
import ctypes
import itertools
import os
import weakref
from contextlib import suppress

from kernelkit import _environment, _native
from kernelkit._backends import base
from kernelkit._backends.cpu.inspector import CpuInspector, Found
from kernelkit._backends.cpu.lines import Line, source_lines
from kernelkit.errors import CompileError, KernelFault, LaunchError, OutOfMemoryError

Index = tuple[int, int, int]
_serial_numbers = itertools.count()
_FAULTS = {
    "stack overflow": ("device", "overflowed its stack of 512 KiB"),
    "trap": ("device", "executed a trap"),
    "deadlock": ("divergent-barrier", "waits in a warp operation for lanes of its mask that never arrive"),
}


def _open_library(binary: bytes) -> ctypes.CDLL:
    """A copy of its own each time. The loader knows libraries by name, so no name may come twice."""
    serial = next(_serial_numbers)
    if hasattr(os, "memfd_create"):
        with suppress(OSError), open(os.memfd_create("kernelkit"), "wb") as file:
            file.write(binary)
            file.flush()
            # Debuggers and crash reporters open a library by its name. To them "self" is another process, and a
            # descriptor's number soon is another file, so the name is a link that is gone after loading.
            descriptors = os.path.realpath("/proc/self/fd")
            # Importing tempfile would add 5 ms to a warm start.
            link = os.path.join(_environment.temporary_folder(), f"kernelkit-{os.urandom(8).hex()}.so")
            with suppress(OSError):
                os.symlink(f"{descriptors}/{file.fileno()}", link)
                try:
                    return ctypes.CDLL(link)
                finally:
                    os.unlink(link)
            # With nowhere to write, the serial number is spelled out in harmless path steps.
            steps = f"{serial:b}".replace("0", "/").replace("1", "./")
            return ctypes.CDLL(f"{descriptors}/{steps}{file.fileno()}")
    import tempfile

    with tempfile.NamedTemporaryFile(prefix=f"kernelkit-{serial}-", suffix=".so") as temporary:
        temporary.write(binary)
        temporary.flush()
        return ctypes.CDLL(temporary.name)


class CpuModule(base.Module):
    def __init__(self, artifact: base.Artifact, limits: base.Limits) -> None:
        self._limits = limits
        self._binary = artifact.binary if b".debug_line" in artifact.binary else b""
        try:
            self._handle = _open_library(artifact.binary)._handle
        except OSError as error:
            raise CompileError(f"the compiled kernel cannot be loaded: {error}") from None
        weakref.finalize(self, _ctypes.dlclose, self._handle).atexit = False

    def address(self, symbol: str) -> int:
        return int(_ctypes.dlsym(self._handle, symbol))

    def function(self, kernel: base.CompiledKernel, name: str) -> base.Function:
        entry, files = self.address(kernel.symbol), kernel.details["files"]

        def lines_at(pc: int) -> list[Line]:
            return source_lines(self._binary, kernel.symbol, pc - entry, files)

        def describe(
            failure: str, block: Index, thread: Index | None, pc: int, address: int, text: str, file: str, line: int
        ) -> Exception:
            if failure == "finding":
                return Found()
            if failure == "no stacks":
                return OutOfMemoryError(f"{name}: the system refused the address space for its threads' stacks")
            if failure == "reentered":
                return LaunchError(f"{name}: a signal handler cannot launch on the CPU during another launch")
            if failure == "interrupted":
                return KernelFault(f"{name} was stopped by Ctrl-C or by the interpreter's exit")
            kind, what = _FAULTS.get(failure) or (
                ("assert", f"failed the assertion `{text}`")
                if failure == "assert"
                else ("out-of-bounds", f"used a bad or misaligned address ({address:#x})")
            )
            place = next(iter(lines_at(pc)), None) if pc else (file, line) if line else None
            who = f"thread {thread} of block {block}" if thread else f"a thread of block {block}"
            if not place:
                hint = "; debug=True gives the line" * bool(pc)
                return KernelFault(f"{name}: {who} {what}{hint}", kind=kind, block=block, thread=thread)
            file, line = files.get(place[0], place[0]), place[1]
            message = f"{name}: {who} {what} at {file}:{line}"
            return KernelFault(message, kind=kind, file=file, line=line, block=block, thread=thread)

        mode = getattr(_native.CpuMode, kernel.details["mode"])
        native = _native.CpuFunction(self, self.address("__kk_prepare"), entry, mode, describe)
        is_sanitized = "thread_locals" in kernel.details
        inspector = (
            CpuInspector(native, self.address("__kk_locate"), kernel.details, lines_at) if is_sanitized else None
        )
        return base.Function(native, kernel.max_threads, self._limits.max_shared_bytes - kernel.shared_bytes, inspector)

    def variable(self, variable: base.CompiledVariable) -> base.Allocation:
        address = ctypes.c_void_p.from_address(self.address(variable.symbol)).value
        return base.Allocation(self, address or 0, _native.Usage())
