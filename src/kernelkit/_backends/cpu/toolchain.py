"""Finds and runs the host's C++ compiler."""

from __future__ import annotations

import importlib.util
import os
import platform
import re
import sys
from functools import cache, cached_property
from pathlib import Path

from kernelkit import _environment
from kernelkit.errors import DeviceError

IS_MACOS = sys.platform == "darwin"
IS_X86 = platform.machine() == "x86_64"


class CompilerFailure(Exception):
    """Carries the compiler's log."""

    preprocessed = ""  # the text that its columns count in, unless preprocessing itself failed


class Toolchain:
    def __init__(self, command: tuple[str, ...]) -> None:
        self.command = command
        self.is_zig = Path(command[0]).name == "zig"

    @cached_property
    def identity(self) -> object:
        """Changes with the compiler's version, and needs no process to find out."""
        status = os.stat(self.command[0])
        return os.path.realpath(self.command[0]), self.command[1:], status.st_size, int(status.st_mtime)

    @cached_property
    def version(self) -> str:
        try:
            return self.run(["--version"]).partition("\n")[0]
        except CompilerFailure as failure:
            raise DeviceError(f"the C++ compiler {self.command[0]} does not work: {failure}") from None

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version

    @property
    def gcc_release(self) -> int:
        """0 for another compiler."""
        found = None if self.is_clang else re.search(r"\) (\d+)\.", self.version)
        return int(found[1]) if found else 0

    def run(self, arguments: list[str], directory: str | None = None) -> str:
        import subprocess

        try:
            result = subprocess.run(
                [*self.command, *arguments],
                cwd=directory,
                env=_environment.compiler_environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError as error:
            raise DeviceError(f"cannot run the C++ compiler {self.command[0]}: {error.strerror}") from None
        if result.returncode:
            log = result.stderr.decode(errors="replace")
            raise CompilerFailure(log or f"it ended with status {result.returncode}")
        return result.stdout.decode(errors="replace")


_toolchain = cache(Toolchain)


def find_toolchain() -> Toolchain:
    import shutil

    if chosen := _environment.cxx_command():
        if path := shutil.which(chosen[0]):
            return _toolchain((os.path.abspath(path), *chosen[1:]))
        raise DeviceError(f"KERNELKIT_CXX names {chosen[0]!r}, which is not there; install it or unset that")
    for name in ("clang++", "c++") if IS_MACOS else ("g++", "clang++", "c++"):
        if path := shutil.which(name):
            return _toolchain((os.path.abspath(path),))
    zig = importlib.util.find_spec("ziglang")
    if zig and zig.origin:
        return _toolchain((str(Path(zig.origin).with_name("zig")), "c++"))
    raise DeviceError(
        "running kernels on the CPU needs a C++ compiler: install g++ or clang++ "
        "(`apt install g++`, `xcode-select --install`), or `pip install ziglang`"
    )


@cache
def processor() -> dict[str, str]:
    """The first core's description. Code is compiled for exactly this."""
    if IS_MACOS:
        import subprocess

        brand = subprocess.run(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], capture_output=True)
        return {"model name": brand.stdout.decode().strip()}
    found = {}
    try:
        with open("/proc/cpuinfo") as lines:
            for line in iter(lines.readline, "\n"):
                if not line:
                    break
                key, _, value = line.partition(":")
                found[key.strip()] = value.strip()
    except OSError:
        pass
    return {key: found[key] for key in ("model name", "flags", "Features") if key in found}
