"""Ways to measure time and memory, and the lines of the report."""

import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"""
_FIRST_CALL = """
import time, torch
{setup}
torch.cuda.synchronize()
started = time.perf_counter()
{statement}
torch.cuda.synchronize()
print(time.perf_counter() - started)
"""


def in_turns(
    rivals: Mapping[str, Callable[[], object]], rounds: int, between: Callable[[], object] = lambda: None
) -> dict[str, float]:
    """Median seconds of each, after a round that warms up. Taking turns spreads any drift over all."""
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, rival in rivals.items():
            between()
            started = time.perf_counter()
            rival()
            samples[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def repeated(statement: str, count: int, **names: object) -> Callable[[], None]:
    """A loop over a statement, with no call around each pass to blur a microsecond."""
    exec(f"def loop():\n    for _ in range({count}): {statement}", names)
    return names["loop"]  # type: ignore[return-value]


def first_call_time(setup: str, statement: str) -> float:
    """Seconds until the GPU has finished a statement, in a new process with empty caches."""
    script = _FIRST_CALL.format(setup=setup, statement=statement)
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"KERNELKIT_CACHE_DIR": empty, "CUDA_CACHE_DISABLE": "1"}
        return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20


def _show(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def report(what: str, ours: float, peer: str, theirs: float, target: float | None = None) -> float:
    ratio = ours / theirs
    verdict = "" if target is None else f"  (at most {target}: {'met' if ratio <= target else 'MISSED'})"
    print(f"{what:<34}{_show(ours):>11}   {peer:<24}{_show(theirs):>11}   ratio {ratio:.2f}{verdict}", flush=True)
    return ratio
