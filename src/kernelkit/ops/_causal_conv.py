"""The depthwise causal convolution."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import kernelkit as kk
from kernelkit import strided
from kernelkit.ops._calls import Arguments, forward_only
from kernelkit.ops._sequences import Options, Sequences, results_of, traceable_recurrence

_MOST_TAPS_IN_REGISTERS = 8
_CPU_FLAGS = ["-O2", "-ftree-vectorize"]  # -O3 unrolls every loop over a run, and takes twice as long to compile


class _Tiling(NamedTuple):
    run: int  # channels of one thread
    block: int
    stretches: tuple[int, ...]  # the lengths to choose from, the most efficient first
    threads_per_core: int  # that keep the device busy


# With eight channels, 16-bit types would move 16 bytes at a time, but the registers for that cost more than it gains.
_ON_A_GPU = _Tiling(run=4, block=128, stretches=(64, 32, 16, 8), threads_per_core=1024)
_ON_THE_CPU = _Tiling(run=64, block=1, stretches=(32, 16), threads_per_core=4)


class _Convolution(NamedTuple):
    kernel: Any
    layout: tuple[Any, ...]
    sequences: Sequences
    grid: int
    block: int


def _results(
    x: Any, weight: Any, state: Any, state_out: Any, cu_seqlens: Any, state_indices: Any, all_states: Any
) -> list[Any]:
    (_, _, channels), (_, taps), given = x.shape, weight.shape, state or state_out or x
    return results_of(x, (taps - 1, channels), given.dtype, state, cu_seqlens, state_indices, all_states)


@traceable_recurrence(_results, "x")
def causal_conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    activation: str | None = None,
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

    `x` and `y` are [B, T, C], `weight` is [C, K] and `bias` is [C]. The state, [B, K-1, C], holds the inputs before
    `x`, the oldest first. `activation` is None or "silu". With `inputs` the state followed by `x`:

        y[t] = activation(bias + sum(weight[:, k] * inputs[t + k] for k in range(K)))

    docs/recurrent.md describes the other options.
    """
    options = state, mask, cu_seqlens, state_out, state_indices, has_state, all_states, out
    kernel, layout, sequences, grid, block = _plan(x, weight, bias, activation, *options)
    results, buffers = sequences.buffers(x, options)
    kernel(
        strided(x), strided(weight), None if bias is None else strided(bias), layout, *buffers, grid=grid, block=block
    )
    return results


@forward_only("causal_conv")
def _plan(x: Any, weight: Any, bias: Any, activation: Any, *rest: Any) -> _Convolution:
    arguments, options = Arguments("causal_conv"), Options(*rest)
    x = arguments.array("x", x, "B T C")
    weight = arguments.array("weight", weight, "C K")
    bias = arguments.optional("bias", bias, "C")
    batch, tokens, channels, taps = arguments.shape("B T C K")
    if not taps:
        raise arguments.error("weight must have the shape [C, K] with K at least 1, not 0")
    if activation is not None and not (isinstance(activation, str) and activation == "silu"):
        raise arguments.error(f"activation must be None or 'silu', not {activation!r}")
    arguments.sizes["K-1"] = taps - 1
    state_dtype = _state_dtype(arguments, options, x.dtype)
    sequences = Sequences(
        arguments, options, out_axes="B T C", out_dtype=x.dtype, state_axes="K-1 C", state_dtype=state_dtype
    )

    tiling = _ON_THE_CPU if arguments.device.kind == "cpu" else _ON_A_GPU
    # A shorter stretch reads more inputs twice, but gives more threads. No result depends on its length.
    for stretch in tiling.stretches:
        stretches = -(-tokens // stretch) or 1
        threads = (sequences.launched + batch * (stretches - 1)) * -(-channels // tiling.run)
        if threads >= tiling.threads_per_core * arguments.device.limits.multiprocessors:
            break
    strides = x.strides, sequences.out.strides, weight.strides, *bias.strides
    layout = (channels, taps, stretch, stretches, threads, *strides, bias.given, activation is not None)
    kernel = _kernel(taps if taps <= _MOST_TAPS_IN_REGISTERS else 0, x.dtype.itemsize, tiling).specialize(
        Tx=x.dtype, Tw=weight.dtype, Tbias=bias.dtype if bias.given else weight.dtype, Ts=state_dtype
    )
    return _Convolution(kernel, layout, sequences, -(-threads // tiling.block), tiling.block)


def _state_dtype(arguments: Arguments, options: Options, default: Any) -> Any:
    for name in ("state", "state_out"):
        if (value := getattr(options, name)) is not None:
            return arguments.array(name, value, None).dtype
    return default


@cache
def _kernel(taps: int, itemsize: int, tiling: _Tiling) -> Any:
    macros = {
        "TAPS": taps,
        "RUN": tiling.run,
        "AHEAD": 16 // itemsize,
        "MOST_THREADS": 512 if taps <= 4 else 256,
        "ON_CPU": int(tiling is _ON_THE_CPU),
    }
    return kk.kernel(Path(__file__).with_name("causal_conv.metal"), defines=macros, cpu_flags=_CPU_FLAGS)
