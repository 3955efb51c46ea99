"""Named ranges for NVIDIA's tools, where its NVTX library is installed."""

from __future__ import annotations

import ctypes
from contextlib import suppress

from kernelkit._backends.cuda.toolchain import wheel_folders

_LIBRARY = "libnvtx3interop.so.1"


def functions() -> tuple[int, int]:
    """The addresses of those that push and pop a range, or zeros."""
    for path in [*(folder / "lib" / _LIBRARY for folder in wheel_folders()), _LIBRARY]:
        with suppress(OSError):
            library = ctypes.CDLL(str(path))
            push, pop = (ctypes.cast(library[name], ctypes.c_void_p) for name in ("nvtxRangePushA", "nvtxRangePop"))
            return push.value or 0, pop.value or 0
    return 0, 0
