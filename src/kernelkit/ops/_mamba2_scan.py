"""The Mamba-2 scan."""

from __future__ import annotations

import math
from typing import Any

from kernelkit.ops._calls import Arguments, forward_only
from kernelkit.ops._chunked import ChunkedScan, Inputs, suits
from kernelkit.ops._scans import Scan, heads_sharing
from kernelkit.ops._sequences import Options, Sequences, results_of, traceable_recurrence


def _results(x: Any, B: Any, state: Any, cu_seqlens: Any, state_indices: Any, all_states: Any) -> list[Any]:
    (_, _, heads, height), (_, _, _, width) = x.shape, B.shape
    return results_of(x, (heads, height, width), "float32", state, cu_seqlens, state_indices, all_states)


@traceable_recurrence(_results, "x", "dt", "B", "C")
def mamba2_scan(
    x: Any,
    dt: Any,
    A: Any,
    B: Any,
    C: Any,
    *,
    D: Any = None,
    dt_bias: Any = None,
    dt_limit: tuple[float, float] = (0, math.inf),
    state: Any = None,
    mask: Any = None,
    cu_seqlens: Any = None,
    state_out: Any = None,
    state_indices: Any = None,
    has_state: Any = None,
    all_states: bool = False,
    out: Any = None,
) -> tuple[Any, ...]:
    """Gives `(y, state)`, and with `all_states` also the state after each token.

    `x` and `y` are [B, T, H, P]; `dt` is [B, T, H], before its bias and softplus; `A` (negative), `D` and `dt_bias` are
    [H]; `B` and `C` are [B, T, G, N]; the state is float32 [B, H, P, N]. For each head and token:

        step = clip(softplus(dt + dt_bias), *dt_limit)
        S = exp(step * A) * S + outer(step * x, B)
        y = S @ C + D * x

    docs/recurrent.md describes the other options.
    """
    options = state, mask, cu_seqlens, state_out, state_indices, has_state, all_states, out
    try:
        lowest, highest = dt_limit  # here, since a tuple is slow to fingerprint
    except (TypeError, ValueError):
        raise Arguments("mamba2_scan").error(f"dt_limit must be a pair of numbers, not {dt_limit!r}") from None
    inputs = x, dt, A, B, C, D, dt_bias
    return _plan(*inputs, lowest, highest, *options).run(inputs, options)


@forward_only("mamba2_scan")
def _plan(
    x: Any, dt: Any, A: Any, B: Any, C: Any, D: Any, dt_bias: Any, lowest: Any, highest: Any, *options: Any
) -> Scan | ChunkedScan:
    arguments = Arguments("mamba2_scan")
    x = arguments.array("x", x, "B T H P")
    dt = arguments.array("dt", dt, "B T H")
    A = arguments.array("A", A, "H")
    B = arguments.array("B", B, "B T G N")
    C = arguments.array("C", C, "B T G N")
    D = arguments.optional("D", D, "H")
    dt_bias = arguments.optional("dt_bias", dt_bias, "H")
    sharing = heads_sharing(arguments, "B", "H", "G")
    lowest = arguments.number("dt_limit[0]", lowest)
    highest = arguments.number("dt_limit[1]", highest, minimum=lowest)
    sequences = Sequences(
        arguments, Options(*options), out_axes="B T H P", out_dtype=x.dtype, state_axes="H P N", state_dtype="float32"
    )
    as_delta = Inputs(C, B, x, dt, dt, A, dt_bias, D)
    if suits(arguments, as_delta, sequences):
        flags = {"DELTA": False, "FUSED": False, "L2NORM": False}
        return ChunkedScan(arguments, as_delta, _for_chunks, (lowest, highest), sequences, sharing, **flags)
    inputs = {"Tx": x, "Tdt": dt, "TA": A, "TB": B, "TC": C, "TD": D, "Tbias": dt_bias}
    flags = {"HAS_D": D.given, "HAS_BIAS": dt_bias.given}
    return Scan(arguments, "mamba2_scan.metal", inputs, (lowest, highest), sequences, sharing, (B, C), **flags)


def _for_chunks(x: Any, dt: Any, A: Any, B: Any, C: Any, D: Any, dt_bias: Any) -> tuple[Any, ...]:
    return C, B, x, dt, None, A, dt_bias, D
