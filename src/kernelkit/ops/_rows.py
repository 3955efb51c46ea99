"""softmax, rms_norm and layer_norm."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from kernelkit import empty, strided
from kernelkit._tracing.traceable import traceable
from kernelkit.ops import _row_teams, _sources
from kernelkit.ops._calls import Arguments, forward_only
from kernelkit.ops._row_teams import Launch
from kernelkit.ops._strided import axes_of, count_packs, groups_for, merged

_OPS = {"softmax": "Softmax", "rms_norm": "Norm<false>", "layer_norm": "Norm<true>"}


class _Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    launch: Launch


def _on_the_cpu(count: int, width: int, is_adjacent: bool) -> Launch:
    kernel = _sources.kernel_in("rows_cpu.metal", ON_CPU=1, ADJACENT=int(is_adjacent))
    block = min(max((1 << 14) // max(width, 1), 1), 256)
    return Launch(kernel, (), groups_for(-(-count // block), block), block, 0)


def _planned(op: str, x: Any, weight: Any, bias: Any, eps: Any, out: Any) -> _Plan:
    arguments = Arguments(op)
    source = arguments.array("x", x, None)
    if not source.shape:
        raise arguments.error("x must have an axis, but its shape is []")
    width = arguments.sizes["N"] = source.shape[-1]
    weights, biases = arguments.optional("weight", weight, "N"), arguments.optional("bias", bias, "N")
    eps = arguments.epsilon("eps", eps)
    result = arguments.out(out, source.shape, source.dtype.name)

    rows = merged(axes_of(source.shape[:-1], source.strides[:-1], result.strides[:-1]), arrays=2, leader=0)
    operands, count = (source, result, weights, biases), count_packs(rows, 1) if width else 0
    steps = tuple(each.strides[-1] if each.given else 1 for each in operands)
    if _sources.takes_cpu_forms(arguments.device):
        launch = _on_the_cpu(count, width, set(steps) == {1})
    else:
        launch = _row_teams.planned(arguments.device.limits, operands, rows, count, set(steps) == {1})
    kernel = launch.kernel.specialize(
        Op=_OPS[op], T=source.dtype, Weight=weights.dtype, Bias=biases.dtype, HAS_WEIGHT=weights.given,
        HAS_BIAS=biases.given, RANK=len(rows),
    )  # fmt: skip
    layout = (rows,), count, width, steps, eps
    return _Plan(result.shape, result.dtype, launch._replace(kernel=kernel, scalars=(layout, *launch.scalars)))


def _row_op(op: str) -> Callable[[Any, Any, Any, Any, Any], Any]:
    plan_for = forward_only(op)(lambda *values: _planned(op, *values))

    def call(x: Any, weight: Any, bias: Any, eps: Any, out: Any) -> Any:
        shape, dtype, (kernel, scalars, grid, block, shared) = plan_for(x, weight, bias, eps, out)
        if out is None:
            out = empty(shape, dtype, like=x)
        weight, bias = None if weight is None else strided(weight), None if bias is None else strided(bias)
        kernel(strided(x), weight, bias, strided(out), *scalars, grid=grid, block=block, shared=shared)
        return out

    return call


_softmax, _rms_norm, _layer_norm = map(_row_op, ("softmax", "rms_norm", "layer_norm"))


@traceable(lambda x: x, batched=("x",))
def softmax(x: Any, *, out: Any = None) -> Any:
    """exp(x) / sum(exp(x)) along the last axis. A row that is all minus infinity gives NaN."""
    return _softmax(x, None, None, 0, out)


@traceable(lambda x: x, batched=("x",))
def rms_norm(x: Any, weight: Any = None, eps: float = 1e-6, *, out: Any = None) -> Any:
    """x / sqrt(mean(x * x) + eps) * weight along the last axis."""
    return _rms_norm(x, weight, None, eps, out)


@traceable(lambda x: x, batched=("x",))
def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, out: Any = None) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias along the last axis."""
    return _layer_norm(x, weight, bias, eps, out)
