"""Finds and runs NVRTC, and finds NVIDIA's headers."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from kernelkit.errors import DeviceError

# NVRTC looks for headers beside this name, so it is in a folder that cannot exist, not the working one.
_PROGRAM_NAME = b"/dev/null/kernelkit.cu"
INSTALL_HINT = "install kernelkit with its `cuda` extra (`pip install 'kernelkit[cuda]'`), or CUDA 13"
# One header of each wheel, with cuda-pathfinder's name for that part of the toolkit.
_HEADER_SETS = {"cuda_fp16.h": "cudart", "crt/mma.h": "nvcc", "cuda/std/version": "cccl"}


@dataclass(frozen=True)
class Output:
    log: str
    cubin: bytes = b""  # empty if the compile failed
    ptx: str = ""
    symbols: tuple[str, ...] = ()


def wheel_folders() -> list[Path]:
    """Looked at before cuda-pathfinder is asked, which takes a tenth of a second to import."""
    return [folder for entry in sys.path if (folder := Path(entry or ".", "nvidia", "cu13")).is_dir()]


def _strings(texts: Sequence[str]) -> ctypes.Array[c_char_p]:
    return (c_char_p * len(texts))(*(text.encode(errors="surrogateescape") for text in texts))


class Nvrtc:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._companions = sorted(path.parent.glob("libnvrtc-builtins.so.*"))
        # Tells versions apart without loading 100 MB, which a warm start never needs.
        self.identity = path.stat().st_size, [companion.name for companion in self._companions]

    @cached_property
    def _library(self) -> ctypes.CDLL:
        try:
            for companion in self._companions:
                ctypes.CDLL(str(companion))
            return ctypes.CDLL(str(self.path))
        except OSError as error:
            raise DeviceError(f"NVRTC cannot be loaded ({error}); {INSTALL_HINT}") from None

    @cached_property
    def version(self) -> tuple[int, int]:
        major, minor = c_int(), c_int()
        self._library.nvrtcVersion(byref(major), byref(minor))
        return major.value, minor.value

    @cached_property
    def architectures(self) -> list[int]:
        count = c_int()
        self._library.nvrtcGetNumSupportedArchs(byref(count))
        numbers = (c_int * count.value)()
        self._library.nvrtcGetSupportedArchs(numbers)
        return list(numbers)

    def _fetch(self, program: c_void_p, what: str) -> bytes:
        size = c_size_t()
        getattr(self._library, f"nvrtcGet{what}Size")(program, byref(size))
        buffer = ctypes.create_string_buffer(size.value or 1)
        getattr(self._library, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw[: size.value]

    def _symbol(self, program: c_void_p, expression: str) -> str:
        name = c_char_p()
        self._library.nvrtcGetLoweredName(program, expression.encode(), byref(name))
        return (name.value or b"").decode()

    def compile(
        self, text: str, headers: Sequence[tuple[str, str]], flags: Sequence[str], expressions: Sequence[str]
    ) -> Output:
        library, program = self._library, c_void_p()
        names, texts = _strings([name for name, _ in headers]), _strings([text for _, text in headers])
        if library.nvrtcCreateProgram(byref(program), text.encode(), _PROGRAM_NAME, len(headers), texts, names):
            raise DeviceError("NVRTC cannot create a program")
        try:
            for expression in expressions:
                library.nvrtcAddNameExpression(program, expression.encode())
            status = library.nvrtcCompileProgram(program, len(flags), _strings(flags))
            log = self._fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status:
                return Output(log or f"NVRTC failed with status {status}")
            ptx = self._fetch(program, "PTX").rstrip(b"\0").decode(errors="replace")
            symbols = tuple(self._symbol(program, expression) for expression in expressions)
            return Output(log, self._fetch(program, "CUBIN"), ptx, symbols)
        finally:
            library.nvrtcDestroyProgram(byref(program))


@cache
def find_nvrtc() -> Nvrtc:
    for folder in wheel_folders():
        if (path := folder / "lib" / "libnvrtc.so.13").is_file():
            return Nvrtc(path)
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        nvrtc = Nvrtc(Path(load_nvidia_dynamic_lib("nvrtc").abs_path).resolve())
    except (ImportError, RuntimeError, OSError):
        raise DeviceError(f"NVRTC, NVIDIA's run-time compiler, is missing; {INSTALL_HINT}") from None
    if nvrtc.version < (13, 0):
        raise DeviceError(f"NVRTC {nvrtc.version[0]}.{nvrtc.version[1]} is older than 13.0; {INSTALL_HINT}")
    return nvrtc


def _ask_pathfinder(part: str) -> list[Path]:
    try:
        from cuda.pathfinder import find_nvidia_header_directory

        found = find_nvidia_header_directory(part)
    except (ImportError, RuntimeError):
        found = None
    return [Path(found)] if found else []


@cache
def header_folders(everything: bool) -> list[Path]:
    """Without `everything`, only the folder that has the half-precision types."""
    roots = [folder / "include" for folder in (*wheel_folders(), find_nvrtc().path.parent.parent)]
    near = [folder for root in roots for folder in (root, root / "cccl")]
    usual = [Path("/usr/local/cuda/include"), Path("/usr/local/cuda/include/cccl")]
    folders = []
    for header, part in list(_HEADER_SETS.items())[: None if everything else 1]:
        found = [folder for folder in near if (folder / header).is_file()]
        found = found or [folder for folder in (*_ask_pathfinder(part), *usual) if (folder / header).is_file()]
        folders += found[:1]
    return list(dict.fromkeys(folders))


def has_all_headers() -> bool:
    return all(any((folder / header).is_file() for folder in header_folders(True)) for header in _HEADER_SETS)
