"""Finds the kernels of the built-ins, and says in which form a device runs them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import kernelkit as kk
from kernelkit.ops._calls import Arguments


def takes_cpu_forms(device: Any) -> bool:
    """The CPU can run the forms for GPUs too, slowly. Tests have it do so."""
    return bool(device.kind == "cpu")


def has_tensor_cores(device: Any) -> bool:
    """Of sm_80 or later, which have this much shared memory. The CPU could do, but the portable kernel is quicker."""
    return bool(device.supports("tensor_cores")) and device.limits.max_shared_bytes >= 96 << 10


@lru_cache(maxsize=512)
def kernel_in(file: str | Path, **macros: object) -> Any:
    """A plain name is that of a file in this folder."""
    return kk.kernel(Path(__file__).parent / file, defines=macros)


def file_for(stem: str, dtypes: Iterable[str], arguments: Arguments) -> str:
    if "float64" not in dtypes:
        return f"{stem}.metal"
    if not arguments.device.supports("float64"):
        raise kk.UnsupportedError(
            f"{arguments.op}: the device {arguments.device} has no float64; use float32, or arrays on the CPU"
        )
    return f"{stem}.cu"
