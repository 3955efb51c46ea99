"""The dense ops on the CPU, in float32, beside NumPy."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.measure import in_turns, report
from kernelkit import ops
from kernelkit.testing import assert_close


def softmax(x: Any) -> Any:
    y = x - x.max(-1, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(-1, keepdims=True)
    return y


def rms_norm(x: Any, weight: Any) -> Any:
    y = x / np.sqrt(np.einsum("ij,ij->i", x, x) / x.shape[-1] + 1e-6)[:, None]
    y *= weight
    return y


def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    y = x - x.mean(-1, keepdims=True)
    y /= np.sqrt(np.einsum("ij,ij->i", y, y) / x.shape[-1] + 1e-5)[:, None]
    y *= weight
    y += bias
    return y


def run() -> None:
    x, y = np.random.default_rng(0).standard_normal((2, 4096, 4096), np.float32)
    a, b = x[:2048, :2048].copy(), y[:2048, :2048].copy()
    for label, ours, theirs, arguments, target in [
        ("add", ops.add, np.add, (x, y), 1),
        ("add a row", ops.add, np.add, (x, y[0]), 1),
        ("multiply by a number", ops.multiply, np.multiply, (x, 0.3), 1),
        ("relu", ops.relu, partial(np.maximum, 0), (x,), 1),
        ("exp", ops.exp, np.exp, (x,), 1),
        ("tanh", ops.tanh, np.tanh, (x,), 1),
        ("silu", ops.silu, lambda x: x / (1 + np.exp(-x)), (x,), 1),
        ("cast to float16", ops.cast, np.ndarray.astype, (x, np.float16), 1),
        ("softmax", ops.softmax, softmax, (x,), 1),
        ("softmax, rows of 100", ops.softmax, softmax, (x.ravel()[:16_000_000].reshape(-1, 100),), 1),
        ("rms_norm", ops.rms_norm, rms_norm, (x, y[0]), 1),
        ("layer_norm", ops.layer_norm, layer_norm, (x, y[0], y[1]), 1),
        ("sum", ops.sum, np.sum, (x,), None),
        ("sum over axis 0", ops.sum, np.sum, (x, 0), None),
        ("matmul, 2048", ops.matmul, np.matmul, (a, b), None),
    ]:
        want = np.asarray(theirs(*arguments))
        assert_close(ours(*arguments), want, rtol=1e-4, atol=1e-5 * float(abs(want).max()))
        times = in_turns({"ours": partial(ours, *arguments), "NumPy": partial(theirs, *arguments)}, 7)
        report(label, times["ours"], "NumPy", times["NumPy"], target)
