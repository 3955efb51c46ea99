"""Triton's tuner, for the benchmark `tuning`. It takes only Triton's kernels, so it is compared by configuration."""

import itertools
import time

import torch
import triton
import triton.language as tl

from benchmarks.measure import in_turns, repeated


@triton.jit
def saxpy(a, x, y, n, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(y + i, i < n) + a * tl.load(x + i, i < n), i < n)


@triton.jit
def matmul(a, b, c, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):  # type: ignore[no-untyped-def]
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, n, DEPTH):
        k = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows[:, None] * n + k[None, :])
        right = tl.load(b + k[:, None] * n + columns[None, :])
        sums = tl.dot(left, right, sums)
    tl.store(c + rows[:, None] * n + columns[None, :], sums)


def call_overhead() -> None:
    configs = [triton.Config({"BLOCK": 256}, num_warps=warps) for warps in (4, 8)]
    tuned = triton.autotune(configs, key=["n"])(saxpy)
    names = {"x": torch.ones(1024, device="cuda"), "y": torch.zeros(1024, device="cuda")}
    names |= {"saxpy": saxpy, "tuned": tuned}
    statements = {"plain": "saxpy[(4,)](1.0, x, y, 1024, BLOCK=256)", "tuned": "tuned[(4,)](1.0, x, y, 1024)"}
    times = in_turns({k: repeated(v, 500, **names) for k, v in statements.items()}, 30, torch.cuda.synchronize)
    added, plain = (times["tuned"] - times["plain"]) / 500, times["plain"] / 500
    print(f"{'a tuned call, Triton':<34}adds {added * 1e6:.2f} us to {plain * 1e6:.2f} us", flush=True)


def tune() -> float:
    """Seconds for each configuration, with nothing compiled."""
    n, sizes = 2048, itertools.product((32, 64, 128), (64, 128), (32, 64))
    configs = [triton.Config(dict(zip(("ROWS", "COLUMNS", "DEPTH"), each, strict=True))) for each in sizes]
    tuned = triton.autotune(configs, key=["n"])(matmul)
    a, b = (torch.rand(n, n, device="cuda", dtype=torch.float16) - 0.5 for _ in range(2))
    c = torch.zeros(n, n, device="cuda")
    torch.cuda.synchronize()
    started = time.perf_counter()
    tuned[lambda config: (n // config["COLUMNS"], n // config["ROWS"])](a, b, c, n)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - started
    torch.testing.assert_close(c, a.float() @ b.float(), rtol=0, atol=1e-2)
    return seconds / len(configs)
