"""A repeated call of `metal_kernel`, beside the array library's own operation. Both allocate their result."""

from typing import Any

import numpy as np

import kernelkit as kk
from benchmarks.measure import in_turns, repeated, report
from kernelkit.integrations.mlx import metal_kernel

CALL = """scale(inputs=[x, 2.0], template=[("T", x.dtype)], output_shapes=[x.shape], output_dtypes=[x.dtype],
    grid=(32, 1, 1), threadgroup=(32, 1, 1))"""


def compare(library: str, x: Any) -> None:
    source, batch = "uint i = thread_position_in_grid.x; out[i] = T(a) * x[i];", 500
    names = {"scale": metal_kernel("scale", ["x", "a"], ["out"], source), "x": x}
    assert eval(CALL, names)[0].tolist() == [2] * 32
    times = in_turns({"ours": repeated(CALL, batch, **names), "theirs": repeated("2.0 * x", batch, x=x)}, 50)
    report(f"metal_kernel, {library}", times["ours"] / batch, "2.0 * x", times["theirs"] / batch)


def run() -> None:
    compare("NumPy", np.ones(32, np.float32))
    import torch

    device = "cuda" if kk.devices()[0].kind == "cuda" else "cpu"
    compare(f"PyTorch on {device}", torch.ones(32, device=device))
