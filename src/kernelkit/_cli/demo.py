"""`kernelkit demo`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import kernelkit as kk
from kernelkit._cli.tables import print_table

_TOLERANCE = 1e-5  # relative to the largest value


class _Case(NamedTuple):
    kernel: str
    shows: str
    arguments: tuple[Any, ...]
    geometry: dict[str, Any]
    result: np.ndarray[Any, Any]
    expected: np.ndarray[Any, Any]


def _cuda_cases() -> Iterator[_Case]:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((2, 1_000_000), np.float32)
    yield _Case("saxpy", "a plain loop", (2.0, x, y, x.size), {"threads": x.size}, y, y + 2 * x.astype(float))

    a, b, c = random.standard_normal((3, 250, 250), np.float32)
    geometry = {"threads": c.shape, "block": (16, 16)}
    yield _Case("matmul", "shared memory, barriers", (a, b, c, len(c)), geometry, c, a.astype(float) @ b)

    logits, shares = random.standard_normal((1000, 500)).astype(np.float16), np.zeros((1000, 500), np.float32)
    powers = np.exp(logits.astype(float))
    expected = powers / powers.sum(axis=1, keepdims=True)
    yield _Case("softmax", "shuffles, float16", (logits, shares, 500), {"grid": 1000, "block": 32}, shares, expected)

    totals, samples = np.zeros(64, np.uint32), np.round(64 * x) / 64
    bins = {"low": -4, "width": 0.125, "count": 64, "totals": totals}
    expected = np.histogram(samples[samples < 4], 64, (-4, 4))[0]
    geometry = {"grid": 128, "block": 256, "shared": totals.nbytes}
    yield _Case("histogram", "atomics, a struct", (samples, x.size, bins), geometry, totals, expected)


def _metal_cases() -> Iterator[_Case]:
    x, y = np.random.default_rng(1).standard_normal((2, 250_001, 4), np.float32)
    yield _Case(
        "silu", "Metal: vectors, a ragged grid", (x, y), {"threads": len(x)}, y, x / (1 + np.exp(-x.astype(float)))
    )

    rows, normed = x[:125_000].reshape(1000, 500).astype(np.float16), np.zeros((1000, 500), np.float32)
    expected = rows / np.sqrt(np.mean(rows.astype(float) ** 2, axis=1, keepdims=True))
    geometry = {"grid": 1000, "block": 32}
    yield _Case("rms_norm", "Metal: a template, simd_sum", (rows, normed, 500), geometry, normed, expected)


def run() -> bool:
    cuda, metal = (kk.program(Path(__file__).with_name(f"demo.{suffix}")) for suffix in ("cu", "metal"))
    rows = []
    for device in kk.devices():
        cases = [(cuda[case.kernel], case) for case in _cuda_cases()]
        cases += [(metal[case.kernel], case) for case in _metal_cases()]
        for kernel, case in (pair for pair in cases if device in pair[0].devices):
            started = time.perf_counter()
            kernel(*case.arguments, **case.geometry, device=device)
            elapsed = time.perf_counter() - started
            error = np.abs(case.result - case.expected).max() / np.abs(case.expected).max()
            verdict = "ok" if error <= _TOLERANCE else "WRONG"
            rows.append((case.kernel, case.shows, device, f"{1e3 * elapsed:.1f} ms", f"{error:.1e}", verdict))
    print_table(["kernel", "uses", "device", "first call>", "error>", "result"], rows)
    print("\nResults are checked against NumPy in float64. A first call includes compiling and copying.")
    try:
        cuda["saxpy"](2.0, np.ones(4), np.ones(4, np.float32), 4, threads=4)
    except kk.ArgumentError as refusal:
        print(f"A wrong argument is refused by name:\n  {refusal}")
    return all(row[-1] == "ok" for row in rows)
