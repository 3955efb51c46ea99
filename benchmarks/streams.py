"""Graphs, the pool, awaiting, profiling and lending, on an NVIDIA GPU beside PyTorch and CuPy."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
import torch

import kernelkit as kk
from benchmarks.measure import SAXPY, in_turns, repeated, report

N, BATCH, ROUNDS = 1024, 500, 40

saxpy = kk.kernel(SAXPY)
spin = kk.kernel("""__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}""")


def ones() -> Any:
    return kk.asarray(np.ones(N, np.float32), "cuda")


def graphs() -> None:
    for library, arrays in (
        ("kk.Array", [ones() for _ in range(101)]),
        ("tensors", torch.ones(101, N).cuda().unbind()),
    ):
        with kk.capture("cuda") as graph:
            for x, y in pairwise(arrays):
                saxpy(1, x, y, N, threads=N)
        graph()
        np.testing.assert_array_equal(kk.asarray(arrays[-1]).numpy(), 101)
        seconds = in_turns({"": repeated("graph()", 5, graph=graph)}, ROUNDS, torch.cuda.synchronize)[""]
        report(f"replay, a kernel, 101 {library}", seconds / 500, "the target", 0.3e-6, 1)


def pool() -> None:
    names = {"kk": kk, "torch": torch, "ours": kk.device("cuda"), "theirs": torch.device("cuda")}
    for size in (1024, 1 << 26):
        rivals = {
            "ours": repeated(f"kk.empty({size}, 'float32', device=ours)", BATCH, **names),
            "torch": repeated(f"torch.empty({size}, dtype=torch.float32, device=theirs)", BATCH, **names),
        }
        times = in_turns(rivals, ROUNDS)
        report(f"allocate and free {4 * size:,} B", times["ours"] / BATCH, "torch.empty", times["torch"] / BATCH, 1)


async def awaiting() -> None:
    """From a launch to the resumed coroutine, less the kernel's own time."""
    stream = kk.Stream("cuda")
    theirs = cupy.cuda.Stream.from_external(stream)

    def in_a_thread(sleeps: bool) -> Awaitable[None]:
        return asyncio.to_thread(theirs.record(cupy.cuda.Event(block=sleeps, disable_timing=True)).synchronize)

    rivals: dict[str, Callable[[], Awaitable[None]]] = {
        "ours": lambda: stream,
        "CuPy, sleeping": partial(in_a_thread, True),
        "CuPy, spinning": partial(in_a_thread, False),
    }
    launch = partial(spin, 2_000_000, threads=1, block=1, stream=stream)
    kernel = kk.bench(launch).median
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(200):
        for name, wait in rivals.items():
            started = time.perf_counter()
            launch()
            await wait()
            samples[name].append(time.perf_counter() - started - kernel)
    ours, *peers = map(statistics.median, samples.values())
    for name, peer in zip(list(rivals)[1:], peers, strict=True):
        report("kernel's end to coroutine", ours, name, peer, 1 if "sleeping" in name else None)


def profiling() -> None:
    launches = repeated("saxpy(0, x, y, n, threads=n)", 4096, saxpy=saxpy, x=ones(), y=ones(), n=N)

    def profiled() -> None:
        with kk.profile():
            launches()

    times = in_turns({"plain": launches, "profiled": profiled}, 7, torch.cuda.synchronize)
    report("profiling adds to a launch", (times["profiled"] - times["plain"]) / 4096, "the target", 10e-6, 1)
    for cycles in (220_000, 2_000_000):
        launch = partial(spin, cycles, threads=1, block=1, device="cuda")
        work = repeated("launch()", 200, launch=launch)
        work()
        with kk.profile() as ours:
            work()
        mean = ours.stats["spin"].mean
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as theirs:
            work()
            torch.cuda.synchronize()
        (average,) = (each for each in theirs.key_averages() if "spin" in each.key)
        report("profiled mean", mean, "torch's profiler", average.device_time / 1e6, 1.05)
        report("kk.bench", kk.bench(launch).median, "torch's profiler", average.device_time / 1e6)


def lending() -> None:
    count, stream = 1 << 28, kk.Stream("cuda")
    double = kk.kernel("__global__ void twice(float* x) { x[blockIdx.x * 256 + threadIdx.x] *= 2; }")
    x = np.ones(count, np.float32)

    def by_cupy() -> None:
        double(copy := cupy.asarray(x), threads=count)
        copy.get(out=x)

    rivals = {
        "on a stream": lambda: (double(x, threads=count, stream=stream), stream.synchronize()),
        "with device=": lambda: double(x, threads=count, device="cuda"),
        "CuPy": by_cupy,
    }
    times = in_turns(rivals, 3)
    assert x.min() == x.max() == 2**12
    for name in list(rivals)[:2]:
        report(f"lending 1 GiB {name}", times[name], "CuPy asarray, get(out=)", times["CuPy"], 1)


def run() -> None:
    graphs()
    pool()
    asyncio.run(awaiting())
    lending()
    profiling()  # last, since torch's profiler slows later launches
