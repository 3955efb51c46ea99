"""The dense ops at sizes that are not round, on an NVIDIA GPU. It draws build/sweep.svg, which the manual shows."""

from functools import partial
from pathlib import Path

import torch

import kernelkit as kk
from benchmarks.dense import ELEMENTS, check, copy_bandwidth, device_times, product_rates, random, row_ops
from kernelkit import ops

WIDTHS = [768, 1000, 1025, 1536, 2047, 3000, 4097, 5120, 7001, 11008, 16385, 24000, 32769, 50257, 70000, 128256, 151937]
SIDES = [2000, 2305, 2600, 3001, 3200, 3500, 4000, 4097, 4104, 4702, 5000, 5555, 6000]
PLOT = Path("build/sweep.svg")

Curves = dict[str, list[tuple[float, float]]]  # ours and PyTorch's at each size


def by_width() -> Curves:
    copy, memory, curves = copy_bandwidth(), random(ELEMENTS), Curves()
    for width in WIDTHS:
        x = memory[: ELEMENTS // width * width].view(-1, width)
        cases = row_ops(x) | {
            "add a row": {"ours": partial(ops.add, x, x[0]), "torch": partial(torch.add, x, x[0])},
            "sum over axis 0": {"ours": partial(ops.sum, x, 0), "torch": partial(torch.sum, x, 0)},
            "sum over axis 1": {"ours": partial(ops.sum, x, 1), "torch": partial(torch.sum, x, 1)},
        }
        for name, rivals in cases.items():
            moved = x.nbytes + check(*rivals.values()).nbytes
            ours, theirs = (100 * moved / time / copy for time in device_times(rivals, rounds=3).values())
            curves.setdefault(name, []).append((ours, theirs))
    return curves


def by_side() -> Curves:
    return {
        f"matmul, {name}": [
            product_rates(*(random(side, side, dtype=dtype) for _ in range(2)), rounds=3) for side in SIDES
        ]
        for name, dtype in (("bfloat16", torch.bfloat16), ("float32", torch.float32))
    }


def draw(panels: list[tuple[list[int], Curves, str, str]]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 5.4), layout="constrained")
    frames = iter(figure.subplots(2, 4).flat)
    for sizes, curves, across, up in panels:
        for name, points in curves.items():
            frame = next(frames)
            frame.plot(sizes, points, marker=".", label=["kernelkit", "PyTorch"])
            frame.set(title=name, xlabel=across, ylabel=up, ylim=0, xscale="log" if sizes is WIDTHS else "linear")
    figure.axes[0].legend()
    PLOT.parent.mkdir(exist_ok=True)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(PLOT, metadata={"Date": None})


def run() -> None:
    kk.device("cuda")
    panels = [(WIDTHS, by_width(), "row length", "% of copy bandwidth"), (SIDES, by_side(), "side", "TFLOP/s")]
    for sizes, curves, across, up in panels:
        print(f"{across:<18}", *(f"{size:>7}" for size in sizes), f"  {up}, ours/PyTorch's")
        for name, points in curves.items():
            print(f"{name:<18}", *(f"{f'{ours:.0f}/{theirs:.0f}':>7}" for ours, theirs in points))
    draw(panels)
