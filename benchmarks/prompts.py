"""The scans on prompts, on an NVIDIA GPU beside the chunked kernels of FLA and mamba_ssm."""

import statistics
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import torch

import kernelkit as kk
from benchmarks.measure import first_call_time, in_turns, replayable, report
from benchmarks.recurrent import from_mamba_ssm, random
from kernelkit import ops

RAGGED = [4001, 17, 950, 2048, 130, 1, 3333, 640, 75, 1500, 2900, 789]


class Case(NamedTuple):
    ours: Callable[[], Any]
    exact: Callable[[], Any]  # token by token, in float32
    theirs: Callable[[], Any]
    bytes_moved: int


def boundaries(lengths: list[int] | None) -> Any:
    return lengths and torch.tensor([0, *accumulate(lengths)], device="cuda")


def gated_delta(batch: int, tokens: int, heads: int = 32, lengths: list[int] | None = None) -> Case:
    q, k, v = (random(batch, tokens, count, 128) for count in (16, 16, heads))
    rates = torch.empty(heads, device="cuda").uniform_(0.01, 16)  # as the models start
    g = -rates * torch.nn.functional.softplus(random(batch, tokens, heads, dtype="float32") - 5)
    beta, state = random(batch, tokens, heads).sigmoid(), random(len(lengths or range(batch)), heads, 128, 128).float()
    edges = boundaries(lengths)
    edges_on_host = None if edges is None else edges.cpu()
    call = partial(ops.gated_delta, g=g, beta=beta, state=state, l2norm=True, cu_seqlens=edges)

    def theirs() -> Any:
        from fla.ops.gated_delta_rule import chunk_gated_delta_rule

        options = {"output_final_state": True, "use_qk_l2norm_in_kernel": True, "state_v_first": True}
        return chunk_gated_delta_rule(
            q, k, v, g, beta, initial_state=state, cu_seqlens=edges, cu_seqlens_cpu=edges_on_host, **options
        )

    moved = sum(each.nbytes for each in (q, k, v, v, g, beta, state, state))
    return Case(partial(call, q, k, v), lambda: call(q.float(), k.float(), v.float()), theirs, moved)


def mamba2_scan(batch: int, tokens: int, heads: int = 64, groups: int = 8, lengths: list[int] | None = None) -> Case:
    x, dt = random(batch, tokens, heads, 64), random(batch, tokens, heads)
    B, C = (random(batch, tokens, groups, 128) for _ in range(2))
    A = -torch.empty(heads, device="cuda").uniform_(1, 16)
    options = {"D": random(heads).float(), "dt_bias": random(heads).float() - 4.5}
    edges = boundaries(lengths)
    state = None if lengths else random(batch, heads, 64, 128).float()  # the peer has no packed first states
    call = partial(ops.mamba2_scan, state=state, cu_seqlens=edges, **options)
    others = {"initial_states": state, "return_final_states": True}
    if lengths:
        numbers = torch.arange(len(lengths), device="cuda").repeat_interleave(edges.diff()).int()
        others = {"seq_idx": numbers[None], "cu_seqlens": edges, "return_varlen_states": True}

    def theirs() -> Any:
        scan = from_mamba_ssm("ssd_combined", "mamba_chunk_scan_combined")
        return scan(x, dt, A, B, C, 128, dt_softplus=True, **options, **others)

    moved = sum(each.nbytes for each in (x, x, dt, B, C)) + 2 * len(lengths or range(batch)) * heads * 64 * 128 * 4
    return Case(partial(call, x, dt, A, B, C), lambda: call(x.float(), dt, A, B.float(), C.float()), theirs, moved)


def errors(call: Callable[[], Any], exact: Any) -> str:
    relative = [float((got.float() - want).norm() / want.norm()) for got, want in zip(call(), exact, strict=True)]
    return f"{relative[0]:.5f} and {relative[1]:.1e}" + " TOO LARGE" * (not max(relative) < 0.005)


def device_time(call: Callable[[], Any]) -> float:
    replay = replayable([call] * 4)
    return statistics.median(replay() for _ in range(7))


def scratch_bytes(call: Callable[[], Any]) -> int:
    """The lesser of two upper bounds: the peak also counts older arrays that the call happens to release."""

    def ever_allocated() -> int:
        return int(torch.cuda.memory_stats()["allocated_bytes.all.allocated"])

    torch.cuda.reset_peak_memory_stats()
    before, ours_before, results = ever_allocated(), kk.device("cuda").memory().reserved, call()
    by_peak = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    by_total = ever_allocated() - before - sum(each.nbytes for each in results)
    return min(by_peak, by_total) + kk.device("cuda").memory().reserved - ours_before


def compare(label: str, case: Case, peer: str, target: float) -> None:
    exact = case.exact()
    try:
        their_errors, theirs = errors(case.theirs, exact), device_time(case.theirs)
    except Exception as error:
        their_errors, theirs = f"{type(error).__name__}: {error}"[:100], float("nan")
    ours = device_time(case.ours)
    report(label, ours, peer, theirs, round(1 / target, 3))
    rate = case.bytes_moved / ours / 1e12
    print(
        f"    {rate:.2f} TB/s; errors of y and the state {errors(case.ours, exact)}, theirs {their_errors}", flush=True
    )


def first_call(op: Callable[..., Case]) -> None:
    seconds = first_call_time(f"from benchmarks import prompts; call = prompts.{op.__name__}(1, 8192).ours", "call()")
    report(f"{op.__name__}, first call", seconds, "the target", 5, 1)


def main_shapes(op: Callable[..., Case], peer: str) -> None:
    for batch, tokens, target in [(1, 8192, 1.3), (8, 2048, 1.3), (1, 512, 1), (1, 65536, 1)]:
        compare(f"{op.__name__} B{batch} T{tokens}", op(batch, tokens), peer, target)
    case = op(1, 8192)
    print(f"    scratch memory {scratch_bytes(case.ours) >> 20} MiB, theirs {scratch_bytes(case.theirs) >> 20} MiB")
    calls = {"ours": lambda: [case.ours() for _ in range(20)], peer: lambda: [case.theirs() for _ in range(20)]}
    times = in_turns(calls, 7, torch.cuda.synchronize)
    report("    host time (at most 50 us)", times["ours"] / 20, peer, times[peer] / 20)
    first_call(op)


def run() -> None:
    kk.device("cuda")
    main_shapes(mamba2_scan, "mamba_ssm")
    compare("mamba2_scan, ragged", mamba2_scan(1, sum(RAGGED), lengths=RAGGED), "mamba_ssm", 1)
    for heads, groups in [(128, 8), (24, 1), (80, 1)]:
        compare(f"mamba2_scan B1 T8192 H{heads} G{groups}", mamba2_scan(1, 8192, heads, groups), "mamba_ssm", 1)
    # FLA tunes anew for each number of heads.
    main_shapes(gated_delta, "FLA")
    compare("gated_delta, ragged", gated_delta(1, sum(RAGGED), lengths=RAGGED), "FLA", 1)
    for heads in (16, 48, 64):
        compare(f"gated_delta B1 T8192 Hv{heads}", gated_delta(1, 8192, heads), "FLA", 1)
