"""Ways to measure time and memory, and the lines of the report."""

import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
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


def replayable(calls: Sequence[Callable[[], object]]) -> Callable[[], float]:
    """Gives an NVIDIA GPU's seconds for one call."""
    import torch

    graph, (start, end) = torch.cuda.CUDAGraph(), (torch.cuda.Event(enable_timing=True) for _ in range(2))
    calls[0]()
    with torch.cuda.graph(graph):
        results = [call() for call in calls]  # kept, so that each call writes memory of its own

    def replay() -> float:
        graph.replay()  # keeps the device busy while the host enqueues the replay that counts
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / len(results)

    return replay


def verdict(figure: float, *, at_most: float | None = None, at_least: float | None = None, unit: str = "") -> str:
    """What follows a figure that has a target."""
    if at_most is not None:
        return f"  (at most {at_most:g}{unit}: {'met' if figure <= at_most else 'MISSED'})"
    if at_least is not None:
        return f"  (at least {at_least:g}{unit}: {'met' if figure >= at_least else 'MISSED'})"
    return ""


def report(what: str, ours: float, peer: str, theirs: float, target: float | None = None) -> float:
    ratio = ours / theirs
    judged = verdict(ratio, at_most=target)
    print(f"{what:<34}{_show(ours):>11}   {peer:<24}{_show(theirs):>11}   ratio {ratio:.2f}{judged}", flush=True)
    return ratio
