"""The functions of <kernelkit/math.h>, from both languages."""

import numpy as np
import pytest
from recurrences import sigmoid, softplus

import kernelkit as kk
from kernelkit.testing import assert_close, pattern

HEADS = {
    "metal": "kernel void f(const device float* x, device float* y, uint i [[thread_position_in_grid]]) {",
    "cuda": "__global__ void f(const float* x, float* y) { int i = blockIdx.x;",
}


@pytest.mark.parametrize("language", HEADS)
def test_the_activations_of_the_header(device, language):
    if (language, device.kind) == ("cuda", "metal"):
        pytest.skip("Apple GPUs take no CUDA source")
    body = "".join(
        f"y[3 * i + {n}] = kernelkit::{name}(x[i]);" for n, name in enumerate(["sigmoid", "softplus", "silu"])
    )
    kernel = kk.kernel(f"#include <kernelkit/math.h>\n{HEADS[language]} {body} }}", language=language)

    def apply(x):
        y = kk.empty((len(x), 3), "float32", device=device)
        kernel(kk.asarray(x, device), y, grid=len(x), block=1)
        return y

    x = np.concatenate([pattern(2000, "float32", low=-limit, high=limit) for limit in (1e-3, 2, 85)])
    wide = x.astype(float)
    assert_close(apply(x), np.stack([sigmoid(wide), softplus(wide), wide * sigmoid(wide)], 1), rtol=6e-7)
    x = np.array([-np.inf, -3e38, -200, 200, 3e38, np.inf, np.nan], np.float32)
    want = [[0, 0, 0]] * 3 + [[1, each, each] for each in x[3:6]] + [[np.nan] * 3]
    assert_close(apply(x), np.array(want, np.float32), ulps=0)
