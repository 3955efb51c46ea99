"""The gated delta rule. Both ops run the same kernels: the fused one reads its inputs where they lie."""

from __future__ import annotations

from typing import Any

from kernelkit.ops._calls import Arguments, Operand, forward_only
from kernelkit.ops._chunked import ChunkedScan, Inputs, suits
from kernelkit.ops._scans import Scan, heads_sharing
from kernelkit.ops._sequences import Options, Sequences, results_of, traceable_recurrence


def _results(k: Any, v: Any, state: Any, cu_seqlens: Any, state_indices: Any, all_states: Any) -> list[Any]:
    (_, _, heads, height), (_, _, _, width) = v.shape, k.shape
    return results_of(v, (heads, height, width), "float32", state, cu_seqlens, state_indices, all_states)


@traceable_recurrence(_results, "q", "k", "v", "g", "beta")
def gated_delta(
    q: Any,
    k: Any,
    v: Any,
    g: Any,
    beta: Any,
    *,
    state: Any = None,
    scale: float | None = None,
    l2norm: bool = False,
    eps: float = 1e-6,
    mask: Any = None,
    cu_seqlens: Any = None,
    state_out: Any = None,
    state_indices: Any = None,
    has_state: Any = None,
    all_states: bool = False,
    out: Any = None,
) -> tuple[Any, ...]:
    """Gives `(y, state)`, and with `all_states` also the state after each token.

    `q` and `k` are [B, T, Hk, Dk]; `v` and `y` are [B, T, Hv, Dv]; `g` (the log of the decay) and `beta` are
    [B, T, Hv]; the state is float32 [B, Hv, Dv, Dk]. For each value head and token:

        S = exp(g) * S
        S = S + outer(beta * (v - S @ k), k)
        y = scale * S @ q

    `scale` defaults to `Dk ** -0.5`. `l2norm` first divides `q` and `k` by `sqrt(sum(x * x) + eps)`.
    docs/recurrent.md describes the other options.
    """
    options = state, mask, cu_seqlens, state_out, state_indices, has_state, all_states, out
    return _plan(q, k, v, g, beta, scale, l2norm, eps, *options).run((q, k, v, g, beta, None, None), options)


def _results_fused(packed: Any, state: Any, cu_seqlens: Any, state_indices: Any, all_states: Any) -> list[Any]:
    (batch, tokens, _), (_, heads, height, width) = packed.shape, state.shape
    y = (batch, tokens, heads, height), packed.dtype
    return results_of(y, (heads, height, width), "float32", state, cu_seqlens, state_indices, all_states)


@traceable_recurrence(_results_fused, "packed", "ba")
def gated_delta_fused(
    packed: Any,
    ba: Any,
    dt_bias: Any,
    a_exp: Any,
    *,
    state: Any,
    eps: float = 1e-6,
    mask: Any = None,
    cu_seqlens: Any = None,
    state_out: Any = None,
    state_indices: Any = None,
    has_state: Any = None,
    all_states: bool = False,
    out: Any = None,
) -> tuple[Any, ...]:
    """`gated_delta` with `l2norm`, on a layer's projections as they come, in one launch.

    `packed` is [B, T, 2 * Hk * Dk + Hv * Dv]: all of q, then k, then v. `ba` is [B, T, 2 * Hv]: all of b, then a.
    `dt_bias` and `a_exp` are [Hv]. The state, [B, Hv, Dv, Dk], gives the sizes. The gates are:

        beta = sigmoid(b)
        g = -a_exp * softplus(a + dt_bias)
    """
    options = state, mask, cu_seqlens, state_out, state_indices, has_state, all_states, out
    plan = _plan_fused(packed, ba, dt_bias, a_exp, eps, *options)
    return plan.run((packed, None, None, None, ba, dt_bias, a_exp), options)


@forward_only("gated_delta")
def _plan(
    q: Any, k: Any, v: Any, g: Any, beta: Any, scale: Any, l2norm: Any, eps: Any, *options: Any
) -> Scan | ChunkedScan:
    arguments = Arguments("gated_delta")
    inputs = [
        arguments.array("q", q, "B T Hk Dk"),
        arguments.array("k", k, "B T Hk Dk"),
        arguments.array("v", v, "B T Hv Dv"),
        arguments.array("g", g, "B T Hv"),
        arguments.array("beta", beta, "B T Hv"),
        arguments.optional("dt_bias", None, "Hv"),
        arguments.optional("a_exp", None, "Hv"),
    ]
    return _plan_rule(arguments, inputs, scale, arguments.flag("l2norm", l2norm), eps, Options(*options))


@forward_only("gated_delta_fused")
def _plan_fused(packed: Any, ba: Any, dt_bias: Any, a_exp: Any, eps: Any, *given: Any) -> Scan | ChunkedScan:
    arguments, options = Arguments("gated_delta_fused"), Options(*given)
    packed = arguments.array("packed", packed, "B T 2*Hk*Dk+Hv*Dv")
    if options.state is None:
        raise arguments.error("state must be an array, since its shape tells how packed divides into heads")
    _, value_heads, height, width = arguments.array("state", options.state, "rows Hv Dv Dk", ("float32",)).shape
    keys_and_queries = packed.shape[2] - value_heads * height
    if keys_and_queries <= 0 or not width or keys_and_queries % (2 * width):
        wanted = f"2*Hk*Dk+Hv*Dv = {2 * width}*Hk+{value_heads * height}"
        raise arguments.error(f"the last axis of packed must be {wanted}, going by state, not {packed.shape[2]}")
    key_heads = keys_and_queries // (2 * width)
    arguments.sizes |= {"Hk": key_heads, "2*Hv": 2 * value_heads}
    ba = arguments.array("ba", ba, "B T 2*Hv")
    q_and_k = _as_heads(packed, 2 * key_heads, width)
    inputs = [q_and_k, q_and_k, _as_heads(packed, value_heads, height), ba, ba]
    inputs += arguments.array("dt_bias", dt_bias, "Hv"), arguments.array("a_exp", a_exp, "Hv")
    return _plan_rule(arguments, inputs, None, True, eps, options)


def _as_heads(packed: Operand, heads: int, size: int) -> Operand:
    batch, token, element = packed.strides
    return Operand((*packed.shape[:2], heads, size), (batch, token, size * element, element), packed.dtype)


def _plan_rule(
    arguments: Arguments, inputs: list[Operand], scale: Any, l2norm: bool, eps: Any, options: Options
) -> Scan | ChunkedScan:
    """`inputs` are in the kernel's order."""
    v, fused = inputs[2], inputs[-1].given
    sharing = heads_sharing(arguments, "packed" if fused else "q", "Hv", "Hk")
    scale = max(arguments.sizes["Dk"], 1) ** -0.5 if scale is None else arguments.number("scale", scale)
    eps = arguments.epsilon("eps", eps)
    sequences = Sequences(
        arguments, options, out_axes="B T Hv Dv", out_dtype=v.dtype, state_axes="Hv Dv Dk", state_dtype="float32"
    )
    *by_token, dt_bias, a_exp = inputs
    chunked = Inputs._make([*by_token, a_exp, dt_bias, arguments.optional("skips", None, "Hv")])
    if suits(arguments, chunked, sequences):
        flags = {"DELTA": True, "FUSED": fused, "L2NORM": l2norm}
        return ChunkedScan(arguments, chunked, _for_chunks, (scale, eps), sequences, sharing, **flags)
    typed = dict(zip(("Tq", "Tk", "Tv", "Tg", "Tbeta", "Tbias", "Ta"), inputs, strict=True))
    return Scan(
        arguments, "gated_delta.metal", typed, (scale, eps), sequences, sharing, inputs[:2], L2NORM=l2norm, FUSED=fused
    )


def _for_chunks(q: Any, k: Any, v: Any, g: Any, beta: Any, dt_bias: Any, a_exp: Any) -> tuple[Any, ...]:
    return q, k, v, g, beta, a_exp, dt_bias, None
