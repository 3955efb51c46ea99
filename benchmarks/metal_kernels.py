"""Translated Metal beside hand-written CUDA twins, on an NVIDIA GPU: device time by graph replay, and host time."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

import kernelkit as kk
from benchmarks.measure import in_turns, repeated, replayable, report

METAL, CUDA = (kk.program(Path(__file__).with_name(f"twins.{suffix}")) for suffix in ("metal", "cu"))
LAUNCHES, ROUNDS = 10, 30


class Case(NamedTuple):
    label: str
    kernel: str
    inputs: tuple[torch.Tensor, ...]
    expected: torch.Tensor
    scalars: tuple[float, ...]
    geometry: dict[str, Any]
    bounds: tuple[int, ...] = ()  # which only the CUDA twin needs


def delta_rule(k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    state, rows = k.new_zeros(len(k), 128, 128), []
    for key, value in zip(k.unbind(1), v.unbind(1), strict=True):
        state = 0.9 * state
        state += (value - (state * key[:, None]).sum(2))[..., None] * key[:, None]
        rows.append((state * key[:, None]).sum(2))
    return torch.stack(rows, 1)


def cases() -> Iterator[Case]:
    random = partial(torch.randn, device="cuda")
    x, y = random(n := 50_000_017), random(n)
    yield Case("elementwise, ragged", "elementwise", (x, y), 2 * x + y, (2.0,), {"threads": n}, (n,))
    x, bias, geometry = random(7001, 5003), random(5003), {"threads": (5003, 7001), "block": (64, 4)}
    yield Case("elementwise, ragged in 2-D", "elementwise_2d", (x, bias), (x + bias).relu(), (), geometry, (5003, 7001))
    for rows, columns, block in ((8192, 5000, 256), (65536, 700, 128)):
        x, geometry = random(rows, columns), {"grid": rows, "block": block}
        yield Case(f"row sums, {rows} x {columns}", "row_sums", (x,), x.double().sum(1), (columns,), geometry)
    a, b, geometry = random(2048, 2048), random(2048, 2048), {"threads": (2048, 2048), "block": (16, 16)}
    yield Case("tiled matmul, 2048", "matmul", (a, b), a.double() @ b.double(), (2048,), geometry)
    for heads in (4, 128):
        k, v, geometry = random(heads, 512, 128) / 16, random(heads, 512, 128), {"threads": (32, 128, heads)}
        yield Case(
            f"serial scan, {heads} heads", "scan", (k, v), delta_rule(k, v), (512,), geometry | {"block": (32, 4)}
        )


def device_times(case: Case) -> None:
    out, replays = torch.empty_like(case.expected, dtype=torch.float32), []
    for program, bounds in ((METAL, ()), (CUDA, case.bounds)):
        launch = partial(program[case.kernel], *case.inputs, out, *case.scalars, *bounds, **case.geometry)
        out.fill_(torch.nan)
        launch()
        torch.testing.assert_close(out, case.expected.float(), rtol=1e-4, atol=2e-3)
        replays.append(replayable([launch] * LAUNCHES))
    ours, twin = map(statistics.median, zip(*([replay() for replay in replays] for _ in range(ROUNDS)), strict=True))
    report(case.label, ours, "CUDA twin", twin, 1.05)


def host_times() -> None:
    x, y, out = (torch.ones(1000, device="cuda") for _ in range(3))
    names = {"metal": METAL["elementwise"], "cuda": CUDA["elementwise"], "x": x, "y": y, "out": out}
    rivals = {
        "metal": repeated("metal(x, y, out, 2.0, threads=1000)", 500, **names),
        "cuda": repeated("cuda(x, y, out, 2.0, 1000, threads=1000)", 500, **names),
    }
    # Whichever goes first in a round could gain from that, so each gets its turn.
    both_orders = [
        in_turns(dict(order), 150, torch.cuda.synchronize) for order in (rivals.items(), reversed(rivals.items()))
    ]
    times = {name: statistics.mean(each[name] for each in both_orders) for name in rivals}
    assert out.eq(3).all()
    report("host time of a launch", times["metal"] / 500, "CUDA twin", times["cuda"] / 500, 1)


def run() -> None:
    kk.device("cuda")
    for case in cases():
        device_times(case)
    host_times()
