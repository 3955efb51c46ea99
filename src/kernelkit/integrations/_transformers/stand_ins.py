"""The ops under the calling conventions of transformers. A model passes its stray keywords to each."""

from __future__ import annotations

import math
import sys
from typing import Any

from kernelkit import ops

_NO_LIMIT = (0.0, math.inf)


def convolve(conv: Any, x: Any, cache: Any, layer_idx: int, /, activation: str | None = None, **_: Any) -> Any:
    """`x` and the result are [B, C, T], as views of channels-last memory, which is what the scans read best."""
    taps = conv.kernel_size[0]
    past = None if cache is None else cache.get_conv_state(layer_idx, state_idx=0)
    if past is not None:
        # The cache holds K inputs, or any number while it records for a rollback.
        spare = past.shape[-1] - (taps - 1)
        past = (past[..., spare:] if spare >= 0 else sys.modules["torch"].nn.functional.pad(past, (-spare, 0))).mT
    fused = "silu" if activation in ("silu", "swish") else None
    y = ops.causal_conv(x.mT, conv.weight[:, 0], conv.bias, activation=fused, state=past)[0].mT
    if cache is not None:
        cache.update_conv_state(x, layer_idx, state_idx=0, conv_kernel_size=taps)
    if activation is not None and not fused:
        y = sys.modules["transformers.activations"].ACT2FN[activation](y)
    return y


def delta_rule(
    q: Any,
    k: Any,
    v: Any,
    /,
    *,
    g: Any,
    beta: Any,
    initial_state: Any,
    output_final_state: bool,
    use_qk_l2norm_in_kernel: bool,
    **_: Any,
) -> tuple[Any, Any]:
    """The state is [B, Hv, Dk, Dv], the transpose of the op's.

    The cache adopts the strides of the first state that it gets, so turning it back costs no copy as a rule.
    """
    state = None if initial_state is None else initial_state.mT.float().contiguous()
    y, state = ops.gated_delta(q, k, v, g, beta, state=state, l2norm=use_qk_l2norm_in_kernel)
    return y, state.mT if output_final_state else None


def selective_scan(layer: Any, x: Any, B: Any, C: Any, dt: Any, cache: Any, /, **_: Any) -> Any:
    """`x`, `B`, `C` and the result have their heads or groups merged into the last axis.

    transformers applies `time_step_limit` to a prompt but not to single steps. The same tokens need the same here.
    """
    x = x.unflatten(2, (layer.num_heads, layer.head_dim))
    B, C = (each.unflatten(2, (layer.n_groups, layer.ssm_state_size)) for each in (B, C))
    A = -layer.A_log.float().exp()

    def scan(span: slice | None, limit: Any, state: Any, state_out: Any = None) -> tuple[Any, ...]:
        xs, dts, Bs, Cs = (each if span is None else each[:, span] for each in (x, dt, B, C))
        y, state = ops.mamba2_scan(
            xs, dts, A, Bs, Cs, D=layer.D, dt_bias=layer.dt_bias, dt_limit=limit, state=state, state_out=state_out
        )
        return y.flatten(2), state

    limit, tokens, index = tuple(layer.time_step_limit), x.shape[1], layer.layer_idx
    if cache is None:
        return scan(None, limit, None)[0]
    state = cache.get_recurrent_state(index, state_idx=0)
    state = None if state is None else state.float()
    if state is not None and tokens == 1:
        # A recording cache has yet to save the old state.
        y, kept = scan(None, _NO_LIMIT, state, None if cache.is_recording_past(index) else state)
    elif drafted := min(cache.get_recurrent_states_to_keep(index), tokens):
        # Any of the last tokens may be taken back, so the cache gets the state before and after each.
        first = tokens - drafted
        results = [scan(slice(first), limit, state)] if first else []
        for token in range(first, tokens):
            results.append(scan(slice(token, token + 1), _NO_LIMIT, results[-1][1] if results else state))
        y, kept = sys.modules["torch"].cat([part for part, _ in results], 1), [after for _, after in results]
    else:
        y, kept = scan(None, limit, state)
    cache.update_recurrent_state(kept, index)
    return y
