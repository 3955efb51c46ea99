"""The kernels beside this file."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from kernelkit.ops import _sources
from kernelkit.ops._calls import Arguments

REALS = ("float32", "float64")


@cache
def kernel_in(file: str) -> Any:
    return _sources.kernel_in(Path(__file__).with_name(file))


def kernel_for(stem: str, dtype: Any, arguments: Arguments) -> Any:
    return kernel_in(_sources.file_for(stem, [str(dtype)], arguments))
