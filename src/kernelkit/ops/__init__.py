"""Built-in kernels, for arrays of any library on any device."""

from kernelkit.ops._causal_conv import causal_conv
from kernelkit.ops._contiguous import contiguous
from kernelkit.ops._elementwise import (
    add,
    cast,
    divide,
    exp,
    gelu,
    multiply,
    relu,
    sigmoid,
    silu,
    silu_mul,
    subtract,
    tanh,
)
from kernelkit.ops._equal import equal
from kernelkit.ops._gated_delta import gated_delta, gated_delta_fused
from kernelkit.ops._mamba2_scan import mamba2_scan
from kernelkit.ops._matmul import matmul
from kernelkit.ops._reductions import max, mean, min, sum
from kernelkit.ops._rows import layer_norm, rms_norm, softmax

__all__ = [
    "add",
    "cast",
    "causal_conv",
    "contiguous",
    "divide",
    "equal",
    "exp",
    "gated_delta",
    "gated_delta_fused",
    "gelu",
    "layer_norm",
    "mamba2_scan",
    "matmul",
    "max",
    "mean",
    "min",
    "multiply",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "silu_mul",
    "softmax",
    "subtract",
    "sum",
    "tanh",
]
