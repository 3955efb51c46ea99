"""What translating costs: cold and warm starts beside a CUDA twin, and growth with the source. Needs no GPU."""

import itertools
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import kernelkit as kk
from benchmarks.measure import in_turns, report

serial = itertools.count()
# Ten lines, of which the kernel reaches every one.
LINK = """
template <typename T>
inline float link_{0}(device const T* x, uint i, uint lane) {{
    float4 v = float4(x[i], 0.5, 1.5h, {0});
    v.xy += v.zw * 0.25;
    for (uint k = lane; k < 40; k += 32) {{
        if (v.x > 3) break;
        v.x += simd_sum(v.y > 0 ? v.y : 1.0h);
    }}
    return v.x + link_{1}(x, i, lane); }}"""


def alone(suffix: str, name: str) -> str:
    """One of the twins, without the other kernels of its file."""
    pieces = Path(__file__).with_name(f"twins.{suffix}").read_text().split("\n\n")
    own = next(piece for piece in pieces if f" void {name}(" in piece)
    return "\n".join([pieces[0], *(piece for piece in pieces if "float warp_sum" in piece and "warp_sum" in own), own])


def cold_compile(name: str) -> None:
    def compile_(suffix: str) -> None:
        assert not kk.kernel(f"{alone(suffix, name)}\nenum {{ e{next(serial)} }};").compile("sm_90a").from_cache

    times = in_turns({"metal": lambda: compile_("metal"), "cu": lambda: compile_("cu")}, rounds=15)
    report(f"cold compile, {name}", times["metal"], "CUDA twin", times["cu"], 3)


def warm_start() -> None:
    def start(suffix: str) -> None:
        script = f"import kernelkit as kk; kk.kernel({alone(suffix, 'row_sums')!r}).compile('sm_90a')"
        subprocess.run([sys.executable, "-c", script], check=True)

    times = in_turns({"metal": lambda: start("metal"), "cu": lambda: start("cu")}, rounds=9)
    report("new process, warm cache", times["metal"], "CUDA twin", times["cu"])


def translation(lines: int) -> tuple[float, int]:
    """Seconds and peak bytes."""

    def translate() -> None:
        count = lines // 10
        links = "".join(LINK.format(number + 1, number) for number in range(count))
        source = f"""#include <metal_stdlib>
            using namespace metal;
            template <typename T> float link_0(T, uint, uint) {{ return {next(serial)}; }} {links}
            kernel void chain(device const half* x, device float* y, uint i [[thread_position_in_grid]]) {{
                y[i] = link_{count}(x, i, i % 32); }}"""
        assert kk.kernel(source)._instances._recipe.unit(None, {}).text.count("simd_sum") == count

    started = time.perf_counter()
    translate()
    seconds = time.perf_counter() - started
    tracemalloc.start()
    translate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def run() -> None:
    for name in ("elementwise", "elementwise_2d", "row_sums", "matmul", "scan"):
        cold_compile(name)
    warm_start()
    (short, small), (long, large) = translation(10_000), translation(100_000)
    report("translating 100,000 lines", long, "10,000 lines", short)
    print(
        f"{'its peak memory':<34}{large / 1e6:>8.0f} MB   "
        f"{'10,000 lines':<24}{small / 1e6:>8.0f} MB   ratio {large / small:.2f}"
    )
