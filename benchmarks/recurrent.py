"""The scans: on an NVIDIA GPU beside the decode kernels of FLA and mamba_ssm, and on the CPU beside NumPy."""

import importlib.util
import statistics
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import kernelkit as kk
from benchmarks.measure import first_call_time, in_turns, replayable, report
from kernelkit import ops

KEY_HEADS, VALUE_HEADS, HEAD_SIZE = 16, 32, 128  # Qwen3-Next
HEADS, P, GROUPS, N = 64, 64, 8, 128  # Nemotron 3 Nano
LAYERS, ROUNDS, CALLS = 32, 20, 200

Call = Callable[[], Any]


def random(*shape: int, dtype: str = "bfloat16") -> Any:
    import torch

    return torch.randn(*shape, device="cuda").to(getattr(torch, dtype))


def fla(**arguments: Any) -> dict[str, Call]:
    """With either layout of the state, since which is faster depends on the batch."""
    from fla.ops.gated_delta_rule import fused_recurrent_gated_delta_rule

    state = arguments.pop("state")
    rule = partial(fused_recurrent_gated_delta_rule, output_final_state=True, use_qk_l2norm_in_kernel=True, **arguments)
    return {
        "FLA": partial(rule, initial_state=state, state_v_first=True),
        "FLA, state transposed": partial(rule, initial_state=state.mT.contiguous()),
    }


def gated_delta(batch: int, tokens: int, peers: bool = True) -> dict[str, Call]:
    q, k = (random(batch, tokens, KEY_HEADS, HEAD_SIZE) for _ in range(2))
    v, beta = random(batch, tokens, VALUE_HEADS, HEAD_SIZE), random(batch, tokens, VALUE_HEADS).sigmoid()
    g = -random(batch, tokens, VALUE_HEADS, dtype="float32").abs()
    state = random(batch, VALUE_HEADS, HEAD_SIZE, HEAD_SIZE, dtype="float32")
    calls = {"ours": partial(ops.gated_delta, q, k, v, g, beta, state=state, l2norm=True)}
    return calls | (fla(q=q, k=k, v=v, g=g, beta=beta, state=state) if peers else {})


def gated_delta_fused(batch: int, tokens: int, peers: bool = True) -> dict[str, Call]:
    packed = random(batch, tokens, (2 * KEY_HEADS + VALUE_HEADS) * HEAD_SIZE)
    ba, dt_bias, a_log = random(batch, tokens, 2 * VALUE_HEADS), random(VALUE_HEADS), random(VALUE_HEADS).float()
    state = random(batch, VALUE_HEADS, HEAD_SIZE, HEAD_SIZE, dtype="float32")
    calls = {"ours": partial(ops.gated_delta_fused, packed, ba, dt_bias, a_log.exp(), state=state)}
    # FLA would copy these slices in launches of their own; it is spared that.
    heads = packed.unflatten(2, (-1, HEAD_SIZE)).split([KEY_HEADS, KEY_HEADS, VALUE_HEADS], 2)
    q, k, v, b, a = (each.contiguous() for each in (*heads, *ba.chunk(2, 2)))
    gates = {"use_gate_in_kernel": True, "use_beta_sigmoid_in_kernel": True, "A_log": a_log, "dt_bias": dt_bias}
    return calls | (fla(q=q, k=k, v=v, g=a, beta=b, state=state, **gates) if peers else {})


def from_mamba_ssm(module: str, name: str) -> Callable[..., Any]:
    """Without its __init__.py, which imports a compiled module that the Triton kernels do not need."""
    if "mamba_ssm" not in sys.modules and (found := importlib.util.find_spec("mamba_ssm")):
        sys.modules["mamba_ssm"] = package = types.ModuleType("mamba_ssm")
        package.__path__ = list(found.submodule_search_locations or ())
    return getattr(importlib.import_module(f"mamba_ssm.ops.triton.{module}"), name)


def mamba2_scan(batch: int, tokens: int, peers: bool = True) -> dict[str, Call]:
    x, dt = random(batch, tokens, HEADS, P), random(batch, tokens, HEADS)
    B, C = (random(batch, tokens, GROUPS, N) for _ in range(2))
    A, D, dt_bias = (random(HEADS, dtype="float32") for _ in range(3))
    A, state = -A.exp(), random(batch, HEADS, P, N, dtype="float32")
    calls = {"ours": partial(ops.mamba2_scan, x, dt, A, B, C, D=D, dt_bias=dt_bias, state=state, state_out=state)}
    if peers:
        theirs, update = state.clone(), from_mamba_ssm("selective_state_update", "selective_state_update")
        inputs = x[:, 0], dt[:, 0, :, None].expand(-1, -1, P), A[:, None, None].expand(-1, P, N), B[:, 0], C[:, 0]
        by_head = {"D": D[:, None].expand(-1, P), "dt_bias": dt_bias[:, None].expand(-1, P)}
        calls["mamba_ssm"] = lambda: (update(theirs, *inputs, **by_head, dt_softplus=True), theirs)
    return calls


def check(calls: Mapping[str, Call]) -> None:
    ours, peer, *_ = (call() for call in calls.values())
    for got, want in zip(ours, peer, strict=True):
        error = (got.float().flatten() - want.float().flatten()).norm() / want.float().norm()
        assert error < 0.002, error


def device_times(label: str, layers: Sequence[Mapping[str, Call]]) -> None:
    check(layers[0])
    replays = {name: replayable([layer[name] for layer in layers]) for name in layers[0]}
    rounds = [{name: replay() for name, replay in replays.items()} for _ in range(ROUNDS)]
    times = {name: statistics.median(each[name] for each in rounds) for name in replays}
    ours, peer = times.pop("ours"), min(times, key=times.__getitem__)
    report(label, ours, peer, times[peer], 1)


def host_times(label: str, calls: Mapping[str, Any]) -> None:
    import torch

    def many(call: Call) -> None:
        for _ in range(CALLS):
            call()

    ours, (y, _), state = calls["ours"], calls["ours"](), calls["ours"].keywords["state"]
    variants = {
        "both results new": partial(ours, state_out=None),
        "state in place": partial(ours, state_out=state),
        "and out=": partial(ours, state_out=state, out=y),
    }
    peers = {name: call for name, call in calls.items() if name != "ours"}
    rivals = {name: partial(many, call) for name, call in (variants | peers).items()}
    times = {name: each / CALLS for name, each in in_turns(rivals, ROUNDS, torch.cuda.synchronize).items()}
    peer = min(peers, key=times.__getitem__)
    print(f"{label}: {peer} takes {times[peer] * 1e6:.1f} us")
    for name in variants:
        report(f"  {name}", times[name], "the target", 20e-6, 1)


def first_call(name: str) -> None:
    setup = f"from benchmarks import recurrent; call = recurrent.{name}(1, 1, peers=False)['ours']"
    seconds = first_call_time(setup, "call()")
    report(f"{name}, first call", seconds, "the target", 2, 1)


def on_the_gpu() -> None:
    for case in (gated_delta, mamba2_scan):
        # The states of a model's layers do not fit in L2 together; one state, used again and again, does.
        device_times(f"{case.__name__} B1, {LAYERS} states", [case(1, 1) for _ in range(LAYERS)])
        device_times(f"{case.__name__} B1, one state", [case(1, 1)] * LAYERS)
        device_times(f"{case.__name__} B64", [case(64, 1) for _ in range(4)])
    for batch, layers, lengths in ((1, LAYERS, range(1, 12)), (64, 4, (1, 4, 11))):
        for tokens in lengths:
            calls = [gated_delta_fused(batch, tokens) for _ in range(layers)]
            device_times(f"gated_delta_fused B{batch} T{tokens}", calls)
    for case in (gated_delta, gated_delta_fused, mamba2_scan):
        host_times(f"{case.__name__}, host", case(1, 1))
    for case in (gated_delta_fused, mamba2_scan):
        first_call(case.__name__)


def numpy_delta(q: Any, k: Any, v: Any, g: Any, beta: Any, state: Any) -> tuple[Any, Any]:
    q, k = (np.repeat(x / np.sqrt((x * x).sum(3, keepdims=True) + 1e-6), VALUE_HEADS // KEY_HEADS, 2) for x in (q, k))
    state, y = state.copy(), np.empty_like(v)
    for t in range(v.shape[1]):
        state *= np.exp(g[:, t, :, None, None])
        state += beta[:, t, :, None, None] * (v[:, t, ..., None] - state @ k[:, t, ..., None]) * k[:, t, :, None]
        y[:, t] = (state @ q[:, t, ..., None])[..., 0] * HEAD_SIZE**-0.5
    return y, state


def numpy_mamba(x: Any, dt: Any, A: Any, B: Any, C: Any, state: Any) -> tuple[Any, Any]:
    B, C = (np.repeat(each, HEADS // GROUPS, 2) for each in (B, C))
    state, y, step = state.copy(), np.empty_like(x), np.logaddexp(dt, 0)
    for t in range(x.shape[1]):
        state *= np.exp(step[:, t] * A)[..., None, None]
        state += (step[:, t, :, None] * x[:, t])[..., None] * B[:, t, :, None]
        y[:, t] = (state @ C[:, t, ..., None])[..., 0]
    return y, state


def on_the_cpu() -> None:
    generator = np.random.default_rng(0)

    def uniform(*shape: int) -> Any:
        return generator.random(shape, np.float32)

    for batch, tokens in ((1, 1), (8, 1), (1, 64)):
        each = partial(uniform, batch, tokens)
        keys, values = (KEY_HEADS, HEAD_SIZE), (VALUE_HEADS, HEAD_SIZE)
        delta = each(*keys), each(*keys), each(*values), -each(VALUE_HEADS), each(VALUE_HEADS)
        mamba = each(HEADS, P), each(HEADS), -uniform(HEADS), each(GROUPS, N), each(GROUPS, N)
        for name, op, reference, inputs, state in (
            ("gated_delta", partial(ops.gated_delta, l2norm=True), numpy_delta, delta, (*values, HEAD_SIZE)),
            ("mamba2_scan", ops.mamba2_scan, numpy_mamba, mamba, (HEADS, P, N)),
        ):
            first = uniform(batch, *state)
            rivals = {"ours": partial(op, *inputs, state=first), "NumPy": partial(reference, *inputs, first)}
            kk.testing.assert_close(rivals["ours"](), rivals["NumPy"](), rtol=1e-4, atol=1e-5)
            times = in_turns(rivals, ROUNDS)
            report(f"{name} B{batch} T{tokens}, CPU", times["ours"], "NumPy", times["NumPy"], 1)


def run() -> None:
    on_the_cpu()
    kk.device("cuda")  # the rest is skipped without one
    on_the_gpu()
