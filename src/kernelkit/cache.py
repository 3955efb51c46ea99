"""The cache of compiled kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelkit._runtime.cache import CacheInfo

__all__ = ["clear", "info"]


def info() -> CacheInfo:
    """What is on disk, and this process's hits and compiles."""
    from kernelkit._runtime import cache

    return cache.info()


def clear() -> None:
    """Removes every compiled kernel. Those in use stay loaded."""
    from kernelkit._runtime import cache

    cache.clear()
