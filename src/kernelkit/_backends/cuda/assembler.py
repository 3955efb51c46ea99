"""PTX text to a cubin, through nvJitLink. Needs no GPU."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache

from kernelkit._backends.cuda.toolchain import INSTALL_HINT, Output, wheel_folders
from kernelkit.errors import DeviceError

_LIBRARY = "libnvJitLink.so.13"
_PTX_INPUT = 2


@cache
def _library() -> ctypes.CDLL:
    for folder in wheel_folders():
        if (path := folder / "lib" / _LIBRARY).is_file():
            return ctypes.CDLL(str(path))
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("nvJitLink").abs_path)
    except (ImportError, RuntimeError, OSError):
        raise DeviceError(f"nvJitLink, which assembles PTX, is missing; {INSTALL_HINT}") from None


def version() -> tuple[int, int]:
    major, minor = ctypes.c_uint(), ctypes.c_uint()
    _library().nvJitLinkVersion(byref(major), byref(minor))
    return major.value, minor.value


def _fetch(linker: c_void_p, what: str) -> bytes:
    size = c_size_t()
    getattr(_library(), f"nvJitLinkGet{what}Size")(linker, byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    getattr(_library(), f"nvJitLinkGet{what}")(linker, buffer)
    return buffer.raw[: size.value]


def assemble(text: str, flags: Sequence[str]) -> Output:
    library, linker, data = _library(), c_void_p(), text.encode()
    options = (c_char_p * len(flags))(*(flag.encode() for flag in flags))
    try:
        status = (
            library.nvJitLinkCreate(byref(linker), len(flags), options)
            or library.nvJitLinkAddData(linker, _PTX_INPUT, data, c_size_t(len(data) + 1), b"kernelkit")
            or library.nvJitLinkComplete(linker)
        )
        logs = (_fetch(linker, what).rstrip(b"\0") for what in ("ErrorLog", "InfoLog") if linker)
        log = b"\n".join(logs).decode(errors="replace").strip()
        if status:
            return Output(log or f"nvJitLink failed with status {status}")
        return Output(log, _fetch(linker, "LinkedCubin"), text)
    finally:
        if linker:
            library.nvJitLinkDestroy(byref(linker))
