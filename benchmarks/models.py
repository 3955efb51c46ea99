"""Tokens per second of whole models of transformers: patched, plain, and with FLA's kernels.

The models are random, in bfloat16, with four layers of real widths. Times are wall times, so they include the host's.
"""

import copy
import importlib
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import kernelkit as kk
from kernelkit.integrations.transformers import patch

DEVICE, VOCABULARY = "cuda", 32768
PROMPT, SHORT_PROMPT, BATCHES = 8192, 64, (1, 64)
ROUNDS, STEPS = 5, 16
MOST_ERROR = 0.05  # relative RMS between two bfloat16 runs; other tokens give about 1

# Beyond these, the defaults of each configuration: a hidden size of 4096.
CONFIGS = {
    "qwen3_5_text": {"num_hidden_layers": 4},  # three Gated DeltaNet layers and one of attention, each with its MLP
    "nemotron_h": {"layers_block_type": ["mamba", "mlp", "mamba", "attention"]},
}


def build(family: str) -> Any:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, vocab_size=VOCABULARY, **CONFIGS[family])
    # transformers adopts any of these that it can import, and would then not be plain.
    peers = {name: sys.modules.get(name) for name in ("fla", "mamba_ssm", "causal_conv1d")}
    sys.modules.update(dict.fromkeys(peers))
    try:
        with torch.device(DEVICE):
            return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    finally:
        for name, module in peers.items():
            del sys.modules[name]
            if module:
                sys.modules[name] = module


@contextmanager
def kernels_of_fla(model: Any) -> Iterator[None]:
    """What transformers calls when FLA is installed. The convolution stays PyTorch's."""
    rules = importlib.import_module("fla.ops.gated_delta_rule")
    names = ("g", "beta", "initial_state", "output_final_state", "use_qk_l2norm_in_kernel")

    def adapted(rule: Any) -> Any:
        return lambda q, k, v, **options: rule(q, k, v, **{name: options[name] for name in names})

    with mock.patch.multiple(
        sys.modules[type(model).__module__],
        torch_chunk_gated_delta_rule=adapted(rules.chunk_gated_delta_rule),
        torch_recurrent_gated_delta_rule=adapted(rules.fused_recurrent_gated_delta_rule),
    ):
        yield


def feed(model: Any, batch: int, length: int, cache: Any = None) -> Any:
    import torch

    ids = torch.arange(3, 3 + batch * length, device=DEVICE).view(batch, length) % VOCABULARY
    return model(ids, cache=cache, use_cache=True, logits_to_keep=1)


def sample(model: Any) -> Any:
    """The logits after the long prompt and after one more token."""
    import torch

    prompt = feed(model, 1, PROMPT)
    return torch.cat([prompt.logits, feed(model, 1, 1, prompt.cache).logits]).float()


def cases() -> Iterator[tuple[str, int, int]]:
    yield f"prefill B1 T{PROMPT}", 1, PROMPT
    for batch in BATCHES:
        yield f"decode B{batch}", batch, 1


def tokens_per_second(model: Any, batch: int, length: int) -> float:
    cache, calls = (feed(model, batch, SHORT_PROMPT).cache, STEPS) if length == 1 else (None, 1)
    feed(model, batch, length, cache).logits.sum().item()  # which waits for the device
    started = time.perf_counter()
    for _ in range(calls):
        output = feed(model, batch, length, cache)
    output.logits.sum().item()
    return batch * length * calls / (time.perf_counter() - started)


def compare(family: str, ours: Any, peer: str, theirs: Any) -> None:
    got, want = sample(ours), sample(theirs)
    error = ((got - want).norm(dim=-1) / want.norm(dim=-1)).max().item()
    print(f"{family}: the logits differ from those of {peer} by {error:.4f}, relative RMS", flush=True)
    assert error < MOST_ERROR
    for what, batch, length in cases():
        rounds = [[tokens_per_second(model, batch, length) for model in (ours, theirs)] for _ in range(ROUNDS)]
        ours_rate, peer_rate = map(statistics.median, zip(*rounds, strict=True))
        rates = f"{ours_rate:>10,.0f} tokens/s   {peer:<20}{peer_rate:>10,.0f}"
        print(f"  {what:<18}{rates}   {ours_rate / peer_rate:.2f} times as fast", flush=True)


def run() -> None:
    import torch

    kk.device(DEVICE)
    with torch.inference_mode():
        models = {}
        for family in CONFIGS:
            plain = build(family)
            patched = copy.deepcopy(plain)
            patch(patched)
            compare(family, patched, "plain transformers", plain)
            models[family] = patched, plain
        # Last, since its first call tunes for over a minute. It has no Mamba-2 kernel that transformers uses.
        patched, plain = models["qwen3_5_text"]
        with kernels_of_fla(plain):
            compare("qwen3_5_text", patched, "FLA", plain)
