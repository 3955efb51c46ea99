"""Built-in kernels, for arrays of any library on any device."""

from kernelkit.ops._causal_conv import causal_conv
from kernelkit.ops._contiguous import contiguous
from kernelkit.ops._equal import equal
from kernelkit.ops._gated_delta import gated_delta, gated_delta_fused
from kernelkit.ops._mamba2_scan import mamba2_scan

__all__ = [
    "causal_conv",
    "contiguous",
    "equal",
    "gated_delta",
    "gated_delta_fused",
    "mamba2_scan",
]
