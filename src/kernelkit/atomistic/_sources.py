"""The kernels beside this file, and the choice between a float32 one and its float64 twin."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import kernelkit as kk
from kernelkit.ops._calls import Arguments

REALS = ("float32", "float64")


@cache
def kernel_in(file: str) -> Any:
    return kk.kernel(Path(__file__).with_name(file))


def kernel_for(stem: str, dtype: Any, arguments: Arguments) -> Any:
    if dtype == "float32":
        return kernel_in(f"{stem}.metal")
    if not arguments.device.supports("float64"):
        raise kk.UnsupportedError(
            f"{arguments.op}: the device {arguments.device} has no float64; use float32, or arrays on the CPU"
        )
    return kernel_in(f"{stem}.cu")
