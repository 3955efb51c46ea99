"""Many threads and many tasks over shared kernels and streams. Every result must be exact."""

import asyncio
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import kernelkit as kk
from benchmarks.measure import resident_mib

THREADS, STREAMS = 8, 4

# The order of steps shows in the result; that of counts does not.
step = kk.kernel("kernel void step(device uint* x, constant uint& term) { *x = 3 * *x + term; }")
count = kk.kernel("""#include <metal_stdlib>
kernel void count(const device uint* one, device metal::atomic_uint* total) {
    metal::atomic_fetch_add_explicit(total, *one, metal::memory_order_relaxed);
}""")


def threads(device: Any, launches: int, seed: int, after_a_tenth: Callable[[], object] = lambda: None) -> None:
    streams = [kk.Stream(device) for _ in range(STREAMS)]
    one, total = kk.asarray(np.ones(1, "u4"), device), kk.zeros(1, "u4", device=device)

    def work(number: int) -> int:
        choices, x, want, counted = random.Random(seed * THREADS + number), kk.zeros(1, "u4", device=device), 0, 0
        stream, errors = streams[0], list[object]()
        for launch in range(launches):
            choice = choices.random()
            if choice < 0.02:
                stream = choices.choice(streams)
            if 0.02 < choice < 0.04:
                count(one, total, threads=1, stream=stream)
                counted += 1
            elif 0.04 < choice < 0.06:
                with stream:
                    x, old = kk.zeros(1, "u4"), x
                    count(old, x, threads=1)
            else:
                step(x, launch, threads=1, stream=None if choice > 0.999 else stream)
                want = (3 * want + launch) % 2**32
            if 0.06 < choice < 0.062:
                stream.on_done(lambda error: error and errors.append(error))
            if 0.07 < choice < 0.071:
                assert x.numpy()[0] == want
            if number == 0 and launch == launches // 10:
                after_a_tenth()
        for each in streams:
            each.synchronize()
        assert x.numpy()[0] == want and not errors
        return counted

    with ThreadPoolExecutor(THREADS) as pool:
        counted = sum(pool.map(work, range(THREADS)))
    assert total.numpy()[0] == counted


def tasks(device: Any, count: int, seed: int) -> None:
    streams, choices = [kk.Stream(device) for _ in range(STREAMS)], random.Random(seed)

    async def work(number: int) -> int:
        x = np.array([number], "u4")
        for term in range(3):
            with choices.choice(streams) as stream:
                step(x, term, threads=1)
            await (stream if term else stream.record())
        return int(x[0])

    async def main() -> list[int]:
        return await asyncio.gather(*map(work, range(count)))

    assert asyncio.run(main()) == [27 * number + 5 for number in range(count)]


def run() -> None:
    for device in kk.devices():
        threads(device, 1000, seed=0)
        started, early = time.perf_counter(), list[float]()
        threads(device, 100_000, seed=1, after_a_tenth=lambda early=early: early.append(resident_mib()))  # type: ignore[misc]
        growth = f"resident memory grew by {resident_mib() - early[0]:.1f} MiB after the first tenth"
        print(f"{device}: 8 x 100,000 launches exact in {time.perf_counter() - started:.1f} s; {growth}", flush=True)
        started = time.perf_counter()
        tasks(device, 1000, seed=1)
        print(f"{device}: 1,000 tasks exact in {time.perf_counter() - started:.2f} s", flush=True)
