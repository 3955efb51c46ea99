"""causal_conv: on an NVIDIA GPU beside a copy and FLA's kernel, and on the CPU beside NumPy."""

import importlib.util
import statistics
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measure import first_call_time, in_turns, repeated, replayable, report
from kernelkit import device
from kernelkit.ops import causal_conv
from kernelkit.testing import assert_close, pattern

BATCH, TOKENS, CHANNELS, TAPS = 8, 2048, 8192, 4
ROUNDS, CALLS = 20, 200

ONE_TOKEN = """
import kernelkit as kk
x, weight = (torch.ones(shape, dtype=torch.bfloat16, device="cuda") for shape in ((1, 1, 8192), (8192, 4)))
"""


def device_times(calls: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    replays = {name: replayable([call] * 10) for name, call in calls.items()}
    rounds = [{name: replay() for name, replay in replays.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in calls}


def prompts(x: Any, weight: Any, bias: Any) -> None:
    import torch

    out = torch.empty_like(x)
    ours = partial(causal_conv, weight=weight, bias=bias, activation="silu", out=out)
    want = torch.nn.functional.conv1d(x[-1].T.float(), weight[:, None].float(), bias.float(), 1, TAPS - 1, 1, CHANNELS)
    assert_close(ours(x)[0][-1], torch.nn.functional.silu(want[:, :TOKENS].T), rtol=2**-7, atol=1e-4)
    lengths = torch.arange(1, BATCH + 1, device="cuda") * (TOKENS // BATCH) - 5
    boundaries = torch.arange(BATCH + 1, device="cuda") * (TOKENS - 5)
    calls = {
        "copy": partial(out.copy_, x),
        "SiLU": partial(ours, x),
        "no activation": partial(ours, x, activation=None),
        "SiLU, packed": partial(ours, x.flatten(0, 1)[None], cu_seqlens=boundaries, out=out.flatten(0, 1)[None]),
        "SiLU, half is padding": partial(ours, x, mask=torch.arange(TOKENS, device="cuda") < lengths[:, None]),
        "SiLU, channels first": partial(ours, x.mT.contiguous().mT),
    }
    times = device_times(calls)
    copy = times.pop("copy")
    for name, time in times.items():
        report(name, time, "copy", copy, round(1 / 0.85, 3) if name == "SiLU" else None)


def steps(x: Any, weight: Any, bias: Any) -> None:
    import torch

    for batch in (64, 1):
        token, state = x[0, :batch, None], x.new_zeros(batch, TAPS - 1, CHANNELS)
        step = partial(causal_conv, token, weight, bias, activation="silu", state=state)
        in_place = partial(step, state_out=state, out=torch.empty_like(token))
        times = device_times({"ours": in_place, "copy": partial(torch.empty_like(state).copy_, state)})
        report(f"one token, B{batch}", times["ours"], "copy of the state", times["copy"])
    rivals = {"host, allocating": step, "host, in place": in_place}
    loops = {name: repeated("call()", CALLS, call=call) for name, call in rivals.items()}
    for name, time in in_turns(loops, ROUNDS, torch.cuda.synchronize).items():
        report(name, time / CALLS, "the target", 20e-6, 1)


def first_call() -> None:
    seconds = first_call_time(ONE_TOKEN, "kk.ops.causal_conv(x, weight, activation='silu')")
    report("first call", seconds, "the target", 2, 1)


def beside_fla(x: Any, weight: Any, bias: Any) -> None:
    """Last, since Triton may tune for a long time."""
    from fla.modules.causal_conv1d import causal_conv1d

    calls = {"ours": causal_conv, "FLA": causal_conv1d}
    calls = {name: partial(call, x, weight, bias, activation="silu") for name, call in calls.items()}
    assert_close(*(call()[0][-1] for call in calls.values()))
    times = device_times(calls)
    report("SiLU", times["ours"], "FLA", times["FLA"])


def in_numpy(x: Any, weight: Any) -> Any:
    inputs = np.pad(x, [(0, 0), (TAPS - 1, 0), (0, 0)])
    u = sum(inputs[:, k : k + x.shape[1]] * tap for k, tap in enumerate(weight.T.copy()))
    return u / (1 + np.exp(-u))


def on_the_cpu() -> None:
    x, weight = pattern((1, 512, CHANNELS), "float32"), pattern((CHANNELS, TAPS), "float32", seed=1)
    rivals = {"ours": lambda: causal_conv(x, weight, activation="silu")[0], "NumPy": partial(in_numpy, x, weight)}
    assert_close(rivals["ours"](), rivals["NumPy"]())
    times = in_turns(rivals, ROUNDS)
    report("SiLU, 512 tokens, CPU", times["ours"], "NumPy", times["NumPy"])


def run() -> None:
    on_the_cpu()
    device("cuda")
    import torch

    shapes = (BATCH, TOKENS, CHANNELS), (CHANNELS, TAPS), (CHANNELS,)
    inputs = [torch.randn(shape, device="cuda").bfloat16() for shape in shapes]
    prompts(*inputs)
    steps(*inputs)
    first_call()
    if importlib.util.find_spec("fla"):
        beside_fla(*inputs)
