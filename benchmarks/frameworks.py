"""What tracing costs a call on the host: `torch.op`, `jax.op`, and the check in front of each built-in op."""

from typing import Any

import kernelkit as kk
from benchmarks.measure import SAXPY, in_turns, repeated, report, verdict

MOST_ADDED = 5  # microseconds
BATCH, ROUNDS = 20, 2000  # short turns, so that few are interrupted
saxpy = kk.kernel(SAXPY)
double = kk.kernel("""
__global__ void twice(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}""")


def doubled(x: Any) -> Any:
    y = kk.empty((32,), "float32", like=x)
    double(x, y, 32, threads=32, block=32)
    return y


def accumulate(x: Any, y: Any) -> None:
    saxpy(1.0, x, y, 32, threads=32, block=32)


def compare(what: str, ours: str, peer: str, theirs: str, names: dict[str, Any], most: float | None = None) -> None:
    rivals = {"ours": repeated(ours, BATCH, **names), "theirs": repeated(theirs, BATCH, **names)}
    times = {name: time / BATCH for name, time in in_turns(rivals, ROUNDS, names["wait"]).items()}
    report(what, times["ours"], peer, times["theirs"])
    added = times["ours"] - times["theirs"]
    print(f"{'':<34}adds {added * 1e6:.2f} us{verdict(added * 1e6, at_most=most)}")


def run_torch() -> None:
    import torch

    def functional(x: torch.Tensor) -> torch.Tensor:
        return doubled(x)

    def mutating(x: torch.Tensor, y: torch.Tensor) -> None:
        accumulate(x, y)

    class ByHand(torch.autograd.Function):
        forward = staticmethod(lambda context, x: context.save_for_backward(x) or doubled(x))

    op, on_gpu = kk.integrations.torch.op, kk.devices()[0].kind == "cuda" and torch.cuda.is_available()
    x = torch.ones(32, device="cuda" if on_gpu else "cpu")
    names = {
        "functional": functional,
        "mutating": mutating,
        "ours": op("bench::ours", functional, fake=torch.empty_like, backward=lambda dy, x: doubled(dy)),
        "ours_mutating": op("bench::ours_mutating", mutating, fake=None, mutates="y"),
        "custom": torch.library.custom_op("bench::custom", functional, mutates_args=()),
        "by_hand": ByHand.apply,
        "conv": kk.ops.causal_conv,
        "bare_conv": kk.ops.causal_conv.__wrapped__,
        "x": x,
        "y": torch.zeros_like(x),
        "leaf": x.clone().requires_grad_(),
        "tokens": x.view(1, 1, 32),
        "weight": torch.ones(32, 4, device=x.device),
        "wait": torch.cuda.synchronize if on_gpu else lambda: None,
    }
    names["ours_mutating"](x, names["y"])
    assert names["ours"](x).tolist() == [2] * 32 and names["y"].tolist() == [1] * 32
    print(f"PyTorch {torch.__version__} on {x.device}")
    compare("torch.op, new result", "ours(x)", "the function", "functional(x)", names, MOST_ADDED)
    compare("torch.op, in place", "ours_mutating(x, y)", "the function", "mutating(x, y)", names, MOST_ADDED)
    with torch.inference_mode():
        compare("torch.op, inference mode", "ours(x)", "the function", "functional(x)", names, MOST_ADDED)
    compare("torch.library.custom_op", "custom(x)", "the function", "functional(x)", names)
    compare("torch.op, recording a gradient", "ours(leaf)", "an autograd.Function", "by_hand(leaf)", names)
    compare("causal_conv", "conv(tokens, weight)", "without the check", "bare_conv(tokens, weight)", names)


def run_jax() -> None:
    import jax

    def chain(step: Any) -> Any:
        return jax.jit(lambda x: jax.lax.fori_loop(0, BATCH, lambda _, x: step(x), x, unroll=True))

    op = kk.integrations.jax.op(lambda x, y: double(x, y, 32, threads=32, block=32), outputs=lambda x: x)
    x = jax.numpy.ones(32)
    assert op(x).tolist() == [2] * 32
    from jax.experimental.buffer_callback import buffer_callback

    chains = {"ours": chain(op), "theirs": chain(buffer_callback(lambda *_: None, x))}
    times = in_turns({name: lambda f=f: f(x).block_until_ready() for name, f in chains.items()}, ROUNDS // 10)
    print(f"JAX {jax.__version__} on {x.device}")
    report("jax.op, inside jit", times["ours"] / BATCH, "an empty callback", times["theirs"] / BATCH)


def run() -> None:
    run_torch()
    run_jax()
