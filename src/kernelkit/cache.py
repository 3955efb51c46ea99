"""The cache of compiled kernels."""

from kernelkit._runtime.cache import clear, info

__all__ = ["clear", "info"]
