"""The dense ops on an NVIDIA GPU, beside PyTorch, Liger and a device copy."""

import statistics
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import kernelkit as kk
from benchmarks.measure import in_turns, repeated, report, verdict
from kernelkit import ops

ELEMENTS = 1 << 27  # five times what L2 holds, in bfloat16
Call = Callable[[], Any]


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.empty(*shape, dtype=dtype, device="cuda").normal_()


def device_times(rivals: Mapping[str, Call], rounds: int = 5, calls: int = 4) -> dict[str, float]:
    """Median seconds for a call, in turns. One call before the clock starts hides the host's time."""
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            call()
            start.record()
            for _ in range(calls):
                call()
            end.record()
            end.synchronize()
            samples[name].append(start.elapsed_time(end) / 1e3 / calls)
    return {name: statistics.median(times) for name, times in samples.items()}


def check(ours: Call, theirs: Call) -> Any:
    got, want = ours(), theirs()
    error = float((got.float() - want.float()).norm() / want.float().norm())
    assert got.shape == want.shape and got.dtype == want.dtype, (got.shape, got.dtype)
    assert error < (1e-4 if got.dtype == torch.float32 else 0.005), error
    return got


def copy_bandwidth() -> float:
    source = random(2 * ELEMENTS)
    return 2 * source.nbytes / device_times({"copy": partial(torch.empty_like(source).copy_, source)})["copy"]


def memory_bound() -> Iterator[tuple[str, int, float | None, dict[str, Call]]]:
    """A label, the bytes read, the target, and the rivals."""
    x, y = (random(32768, 4096) for _ in range(2))
    wide, other = x.float(), y.float()

    def rivals(ours: Any, theirs: Any, *arguments: Any) -> dict[str, Call]:
        return {"ours": partial(ours, *arguments), "torch": partial(theirs, *arguments)}

    yield "add, float32", 2 * wide.nbytes, 0.9, rivals(ops.add, torch.add, wide, other)
    yield "add", 2 * x.nbytes, 0.9, rivals(ops.add, torch.add, x, y)
    yield "add a row", x.nbytes, 0.9, rivals(ops.add, torch.add, x, y[0])
    yield "divide by a column", x.nbytes, 0.9, rivals(ops.divide, torch.divide, x, y[:, :1].exp())
    yield "multiply by a number", x.nbytes, 0.9, rivals(ops.multiply, torch.multiply, x, 0.3)
    yield "silu_mul", 2 * x.nbytes, 0.9, rivals(ops.silu_mul, lambda a, b: functional.silu(a) * b, x, y)
    for name in ("relu", "gelu", "silu", "sigmoid", "tanh", "exp"):
        theirs = getattr(torch, name, None) or getattr(functional, name)
        yield name, x.nbytes, 0.9, rivals(getattr(ops, name), theirs, x)
    yield "gelu, float32", wide.nbytes, 0.9, rivals(ops.gelu, functional.gelu, wide)
    yield "cast from float32", wide.nbytes, 0.9, rivals(ops.cast, torch.Tensor.to, wide, torch.bfloat16)
    yield "cast to float32", x.nbytes, 0.9, rivals(ops.cast, torch.Tensor.to, x, torch.float32)
    yield "add, misaligned", 2 * x.nbytes, None, rivals(ops.add, torch.add, x.view(-1)[1:], y.view(-1)[:-1])
    yield "transposing contiguous", x.nbytes, 0.7, rivals(ops.contiguous, torch.Tensor.contiguous, x.T)
    odd = x.view(-1)[: 32001 * 4001].view(32001, 4001)
    yield "the same, odd sizes", odd.nbytes, 0.7, rivals(ops.contiguous, torch.Tensor.contiguous, odd.T)
    for label, source in (("", x), (", float32", wide)):
        yield f"sum{label}", source.nbytes, 0.9, rivals(ops.sum, torch.sum, source)
        yield f"sum over axis 0{label}", source.nbytes, 0.7, rivals(ops.sum, torch.sum, source, 0)
        yield f"sum over axis 1{label}", source.nbytes, None, rivals(ops.sum, torch.sum, source, 1)
    yield "max", x.nbytes, None, rivals(ops.max, torch.amax, x)
    yield "matrix times vector", x.nbytes, None, rivals(ops.matmul, torch.matmul, x, y[0])
    yield "vector times matrix", x.nbytes, None, rivals(ops.matmul, torch.matmul, y.view(-1)[:32768], x)
    yield "16 rows times weights", x.nbytes, None, rivals(ops.matmul, torch.matmul, y[:16], x.T)
    for width in (128, 1024, 4096, 8192, 32768, 131072):
        rows = x.view(-1, width)
        for name, calls in row_ops(rows, with_liger=width in (4096, 32768)).items():
            yield f"{name}, rows of {width:,}", x.nbytes, {128: None, 131072: 0.7}.get(width, 0.85), calls


def row_ops(x: torch.Tensor, with_liger: bool = False) -> dict[str, dict[str, Call]]:
    size = x.shape[-1:]
    weight, bias = random(*size), random(*size)
    calls: dict[str, dict[str, Call]] = {
        "softmax": {"ours": partial(ops.softmax, x), "torch": partial(torch.softmax, x, -1)},
        "rms_norm": {"ours": partial(ops.rms_norm, x, weight), "torch": partial(torch.rms_norm, x, size, weight, 1e-6)},
        "layer_norm": {
            "ours": partial(ops.layer_norm, x, weight, bias),
            "torch": partial(functional.layer_norm, x, size, weight, bias),
        },
    }
    if with_liger:
        try:
            from liger_kernel.ops import layer_norm, rms_norm, softmax
        except ImportError:
            return calls
        calls["softmax"]["Liger"] = partial(softmax.LigerSoftmaxFunction.apply, x)
        calls["rms_norm"]["Liger"] = partial(rms_norm.LigerRMSNormFunction.apply, x, weight, 1e-6)
        calls["layer_norm"]["Liger"] = partial(layer_norm.LigerLayerNormFunction.apply, x, weight, bias, 1e-5)
    return calls


def bandwidths() -> None:
    copy = copy_bandwidth()
    print(f"a device copy moves {copy / 1e12:.2f} TB/s; bfloat16 unless named")
    for label, read, target, rivals in memory_bound():
        moved = read + check(rivals["ours"], rivals["torch"]).nbytes
        times = device_times(rivals)
        peers = "".join(f"{name:>8}{time * 1e6:7.1f}" for name, time in times.items() if name != "ours")
        share = moved / times["ours"] / copy
        judged = verdict(share, at_least=target)
        print(f"{label:<30}{times['ours'] * 1e6:7.1f} us {share:5.0%}{peers}{judged}", flush=True)


def product_rates(a: torch.Tensor, b: torch.Tensor, rounds: int = 7) -> tuple[float, float]:
    """Ours and cuBLAS's, in TFLOP/s."""
    rivals = {"ours": partial(ops.matmul, a, b), "cuBLAS": partial(torch.matmul, a, b)}
    operations = 2 * check(*rivals.values()).numel() * a.shape[-1]
    ours, theirs = (operations / time / 1e12 for time in device_times(rivals, rounds).values())
    return ours, theirs


def report_product(label: str, a: torch.Tensor, b: torch.Tensor, target: float | None = None) -> None:
    ours, theirs = product_rates(a, b)
    judged = verdict(ours / theirs, at_least=target)
    print(f"{label:<34}{ours:6.1f} TFLOP/s  cuBLAS {theirs:6.1f} {ours / theirs:5.0%}{judged}", flush=True)


def products() -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    cases = [(size, dtype, 0.85) for dtype in (torch.bfloat16, torch.float16) for size in (4096, 8192)]
    for size, dtype, target in [*cases, (4096, torch.float32, 0.75), (4097, torch.bfloat16, None)]:
        a, b = random(size, size, dtype=dtype), random(size, size, dtype=dtype)
        report_product(f"a @ b, {size}, {dtype}", a, b, target)
        report_product(f"a @ b.T, {size}, {dtype}", a, b.T, target)
    report_product("a.T @ b, the same", a.T, b)
    report_product("8 such of 2049", random(8, 2049, 2049).mT, random(8, 2049, 2049))
    report_product("4096, every other column of a", random(4096, 8192)[:, ::2], random(4096, 4096))
    report_product("64 of 1024", random(64, 1024, 1024), random(64, 1024, 1024))
    x, weights, gradient = random(4096, 768), random(50257, 768), random(4096, 50257)
    report_product("logits of 50,257 words", x, weights.T)
    report_product("the gradient of their input", gradient, weights)
    report_product("the gradient of their weights", gradient.T, x)


def host_times() -> None:
    x = random(64, 64)
    names = {"x": x, "w": x[0], "ops": ops, "torch": torch, "functional": functional}
    for ours, theirs in [
        ("add(x, x)", "torch.add(x, x)"),
        ("multiply(x, 2.0)", "torch.mul(x, 2.0)"),
        ("gelu(x)", "functional.gelu(x)"),
        ("cast(x, torch.float32)", "x.to(torch.float32)"),
        ("sum(x, 0)", "torch.sum(x, 0)"),
        ("softmax(x)", "torch.softmax(x, -1)"),
        ("rms_norm(x, w)", "torch.rms_norm(x, (64,), w)"),
        ("matmul(x, x)", "torch.matmul(x, x)"),
    ]:
        loops = {"ours": repeated(f"ops.{ours}", 200, **names), "torch": repeated(theirs, 200, **names)}
        times = in_turns(loops, 9, torch.cuda.synchronize)
        report(f"host time, {ours}", times["ours"] / 200, "torch", times["torch"] / 200, 2)


def run() -> None:
    kk.device("cuda")
    bandwidths()
    products()
    host_times()
