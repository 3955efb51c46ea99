"""Every environment variable that kernelkit reads."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from kernelkit.errors import ArgumentError


def _count(name: str, meaning: str, least: int) -> int | None:
    text = os.environ.get(name, "").strip()
    if not text:
        return None
    if not (text.isascii() and text.isdigit()) or int(text) < least:
        raise ArgumentError(f"{name} must be {meaning}, not {text!r}")
    return int(text)


def default_device() -> str | None:
    return os.environ.get("KERNELKIT_DEVICE") or None


def cache_directory() -> Path | None:
    text = os.environ.get("KERNELKIT_CACHE_DIR")
    return Path(os.path.abspath(os.path.expanduser(text))) if text else None


def cache_size() -> int:
    size = _count("KERNELKIT_CACHE_SIZE", "a number of bytes", 0)
    return 1 << 30 if size is None else size


def cpu_threads() -> int | None:
    return _count("KERNELKIT_CPU_THREADS", "a positive number of threads", 1)


def wants_sanitizer() -> bool:
    text = os.environ.get("KERNELKIT_SANITIZE", "").strip()
    if text not in ("", "0", "1"):
        raise ArgumentError(f"KERNELKIT_SANITIZE must be 0 or 1, not {text!r}")
    return text == "1"


def cxx_command() -> list[str]:
    text = os.environ.get("KERNELKIT_CXX", "")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ArgumentError(f"KERNELKIT_CXX must be a command, not {text!r}: {error}") from None


def temporary_folder() -> str:
    return os.environ.get("TMPDIR") or "/tmp"


def compiler_environment() -> dict[str, str]:
    """This process's variables, less those that change a compiler's input or the language of its errors."""
    unwanted = {"CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "LANGUAGE"}
    return {name: value for name, value in os.environ.items() if name not in unwanted} | {"LC_ALL": "C"}
