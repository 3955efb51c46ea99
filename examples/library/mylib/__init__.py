"""A small library on kernelkit: a Metal kernel, and a tuned CUDA kernel. See docs/library.md."""

import math
from pathlib import Path
from typing import Any

import numpy as np

import kernelkit as kk

_KERNELS = Path(__file__).parent / "kernels"
_activate = kk.kernel(_KERNELS / "activate.metal")
_row_sums = kk.kernel(_KERNELS / "row_sums.cu")


def activate(x: Any) -> Any:
    """A leaky ReLU."""
    y = kk.empty(x.shape, x.dtype, like=x)
    _activate(kk.ops.contiguous(x), y, threads=math.prod(x.shape))
    return y


def row_sums_in_numpy(x: np.ndarray) -> np.ndarray:
    return np.where(x > 0, x, x / 4).sum(axis=1, dtype=np.float64)


@kk.autotune({"BLOCK": [32, 128]}, reference=row_sums_in_numpy, rtol=1e-4, atol=1e-4, buckets=True)
def row_sums(x: Any, *, BLOCK: int) -> Any:
    """The sum of each row of `activate(x)`, for a float32 matrix."""
    rows, width = x.shape
    sums = kk.empty(rows, "float32", like=x)
    _row_sums.specialize(BLOCK=BLOCK)(kk.ops.contiguous(x), sums, width, grid=rows, block=BLOCK)
    return sums
