"""Named ranges for NVIDIA's tools, where its NVTX library is installed."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from kernelkit._backends.cuda.toolchain import wheel_folders

_LIBRARY = "libnvtx3interop.so.1"


class Ranges(NamedTuple):
    push: Callable[[bytes], object]
    pop: Callable[[], object]


@cache
def ranges() -> Ranges:
    for path in [*(folder / "lib" / _LIBRARY for folder in wheel_folders()), _LIBRARY]:
        with suppress(OSError):
            library = ctypes.PyDLL(str(path))
            return Ranges(library.nvtxRangePushA, library.nvtxRangePop)
    return Ranges(lambda name: None, lambda: None)
