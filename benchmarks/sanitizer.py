"""What the sanitizer costs on the CPU, in time and in memory."""

import mmap
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean

import numpy as np

import kernelkit as kk
from benchmarks.cpu_cases import SOURCE, Case, cases
from benchmarks.measure import SAXPY, in_turns, report
from kernelkit.testing import assert_close, assert_exact, pattern

ROUNDS = 7
GATHER = """kernel void gather(const device float* x, const device int* order, device float* y,
                       uint i [[thread_position_in_grid]]) { y[i] = x[order[i]]; }"""

# Prints how far resident memory rises when `touched` of `count` floats are updated. Shadow memory stays until the end.
GROWTH = f"""
import sys, numpy as np, kernelkit as kk
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * {mmap.PAGESIZE}
count, touched = map(int, sys.argv[2:])
saxpy, x, y = kk.kernel(sys.argv[1]), np.ones(count, "f4"), np.ones(count, "f4")
with kk.sanitize():
    saxpy(1, x[:1], y[:1], 0, threads=1 << 20)
    before = resident()
    saxpy(1, x, y, touched, threads=touched)
    print(resident() - before)
assert y.sum(dtype="f8") == count + touched
"""


def unrehearsable(source: str) -> str:
    """With this in a kernel, every access is checked. It adds no instruction."""
    return source.replace("= blockIdx.", "= __builtin_bit_cast(int, 0) + blockIdx.")


def compare(name: str, launch: Callable[[], object]) -> float:
    unchecked = in_turns({"": launch}, ROUNDS)[""]
    with kk.sanitize():
        checked = in_turns({"": launch}, ROUNDS)[""]
    return report(f"sanitized {name}", checked, "unchecked", unchecked, 10)


def compare_case(name: str, case: Case, kernel: Callable[..., None]) -> float:
    out = np.zeros_like(case.expected)
    launch = partial(kernel, *case.inputs, out, case.n, threads=case.threads, block=case.block)
    with kk.sanitize():
        launch()
    assert_exact(out, case.expected)
    return compare(name, launch)


def textbook_kernels() -> list[float]:
    x, y = np.ones(1 << 24, "f4"), np.ones(1 << 24, "f4")
    ratios = [compare("saxpy", partial(kk.kernel(SAXPY), 1, x, y, x.size, threads=x.size))]
    assert y.min() == y.max() == 2 * ROUNDS + 3
    double = kk.kernel("kernel void twice(device float* y, uint i [[thread_position_in_grid]]) { y[i] *= 2; }")
    ratios.append(compare("Metal, in place", partial(double, y, threads=y.size)))
    gather = kk.kernel(GATHER)
    order = np.random.default_rng(0).permutation(1 << 22).astype("i4")
    ratios.append(compare("gather", partial(gather, x, order, y, threads=order.size)))
    # They vectorise and live in shared memory, where hooks cost most. The last one's rehearsal has to read indices.
    matmuls = [(f"matmul, {variant}", next(cases()), {variant: 1}) for variant in ("ACCUMULATE", "DEPEND_ON_DATA")]
    for name, case, defines in [*((case.name, case, {}) for case in cases()), *matmuls]:
        ratios.append(compare_case(name, case, kk.kernel(SOURCE, case.name, defines=defines)))
    return ratios


def worst_case() -> None:
    case = next(cases())
    compare_case("matmul, unrehearsed", case, kk.kernel(unrehearsable(SOURCE.read_text()), case.name))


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
    for how, source in [("by blocks", SAXPY), ("by accesses", unrehearsable(SAXPY))]:
        for count, touched in [(1 << 22, 1 << 22), (10 << 22, 10 << 22), (10 << 22, 1 << 22)]:
            command = [sys.executable, "-c", GROWTH, source, str(count), str(touched)]
            growth = int(subprocess.check_output(command, env=os.environ)) / 2**20
            print(f"{how}: updating {touched >> 18} of {count >> 18} MiB takes {growth:.1f} MiB more", flush=True)


def run() -> None:
    print(f"geometric mean of the ratios {geometric_mean(textbook_kernels() + built_ins()):.1f}")
    worst_case()
    memory()
