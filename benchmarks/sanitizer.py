"""What the sanitizer costs on the CPU, in time and in memory."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean

import numpy as np

import kernelkit as kk
from benchmarks.cpu_cases import SOURCE, cases
from benchmarks.measure import SAXPY, in_turns, report
from kernelkit.testing import assert_close, assert_exact, pattern

ROUNDS = 7

# Prints how far the peak of resident memory rises when `touched` of `count` floats are updated.
GROWTH = f"""
import resource, sys, numpy as np, kernelkit as kk
count, touched = map(int, sys.argv[1:])
saxpy, x, y = kk.kernel({SAXPY!r}), np.ones(count, "f4"), np.ones(count, "f4")
with kk.sanitize():
    saxpy(1, x[:1], y[:1], 0, threads=1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    saxpy(1, x, y, touched, threads=touched)
assert y.sum(dtype="f8") == count + touched
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * (1 if sys.platform == "darwin" else 1024))
"""


def compare(name: str, launch: Callable[[], object]) -> float:
    unchecked = in_turns({"": launch}, ROUNDS)[""]
    with kk.sanitize():
        checked = in_turns({"": launch}, ROUNDS)[""]
    return report(f"sanitized {name}", checked, "unchecked", unchecked, 10)


def textbook_kernels() -> list[float]:
    x, y = np.ones((2, 1 << 24), "f4")
    ratios = [compare("saxpy", partial(kk.kernel(SAXPY), 1, x, y, x.size, threads=x.size))]
    assert y.min() == y.max() == 2 * ROUNDS + 3
    for case in cases():
        out = np.zeros_like(case.expected)
        launch = partial(
            kk.kernel(SOURCE, case.name), *case.inputs, out, case.n, threads=case.threads, block=case.block
        )
        with kk.sanitize():
            launch()
        assert_exact(out, case.expected)
        ratios.append(compare(case.name, launch))
    return ratios


def built_ins() -> list[float]:
    def data(*shape: int) -> np.ndarray:
        return pattern(shape, "float32")

    heads = data(1, 64, 16, 128)
    calls = {
        "causal_conv": partial(kk.ops.causal_conv, data(1, 512, 8192), data(8192, 4), activation="silu"),
        "gated_delta": partial(
            kk.ops.gated_delta, heads, heads, heads, -abs(data(1, 64, 16)), data(1, 64, 16), l2norm=True
        ),
        "contiguous": partial(kk.ops.contiguous, data(2048, 2048).T),
    }
    for call in calls.values():
        with kk.sanitize():
            checked = call()
        assert_close(checked, call())
    return [compare(name, call) for name, call in calls.items()]


def memory() -> None:
    for count, touched in [(1 << 22, 1 << 22), (10 << 22, 10 << 22), (10 << 22, 1 << 22)]:
        command = [sys.executable, "-c", GROWTH, str(count), str(touched)]
        growth = int(subprocess.check_output(command, env=os.environ))
        print(f"updating {4 * touched >> 20} of {4 * count >> 20} MiB takes {growth / 2**20:.1f} MiB more", flush=True)


def run() -> None:
    print(f"geometric mean of the ratios {geometric_mean(textbook_kernels() + built_ins()):.1f}")
    memory()
