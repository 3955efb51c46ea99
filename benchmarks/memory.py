"""Resident memory over a million launches, and over 10,000 distinct kernels that are made and dropped."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import kernelkit as kk
from benchmarks.measure import SAXPY, resident_mib

LAUNCHES, KERNELS, STAGES = 1_000_000, 10_000, 10


def watch(what: str, stage: Callable[[int], object]) -> None:
    """The first stage fills the caches, so growth counts from its end."""
    sizes = []
    for number in range(STAGES):
        stage(number)
        sizes.append(resident_mib())
    print(f"{what:<34}{sizes[-1] - sizes[0]:+8.1f} MiB   ({' '.join(f'{size:.0f}' for size in sizes)})", flush=True)


def run() -> None:
    device, saxpy = kk.device(), kk.kernel(SAXPY)
    x, y = kk.asarray(np.ones(256, np.float32), device), kk.zeros(256, np.float32, device=device)

    def launch_many(_: int) -> None:
        for _ in range(LAUNCHES // STAGES):
            saxpy(1.0, x, y, 256, threads=256)

    watch(f"{LAUNCHES} launches on {device}", launch_many)
    np.testing.assert_array_equal(y.numpy(), LAUNCHES)

    def make_and_drop(value: int) -> None:
        out = np.zeros(1, np.int32)
        kk.kernel(f"__global__ void f(int* out) {{ *out = {value}; }}")(out, grid=1, block=1, device=device)
        assert out[0] == value

    each = KERNELS // STAGES
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        watch(
            f"{KERNELS} kernels on {device}", lambda n: list(pool.map(make_and_drop, range(n * each, (n + 1) * each)))
        )
